#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include <ratekit/detail/redis/micros.hpp>
#include <ratekit/detail/store/ledger.hpp>
#include <ratekit/policy.hpp>

// From an operation to the script's arguments.

namespace ratekit::redis::detail {

/// The algorithm, limit, period, count, n and verb; a supplied clock's time; and six whose meaning depends on the
/// verb. Each costs the server time, so an n of 1 and the verb "take" are empty, and empty ones at the end are not
/// sent.
using Arguments = std::array<std::string, 13>;

/// Whether it gives back through the ticket record. A take that had to do without one is undone like any other.
inline bool isSettlement(const Operation& operation) noexcept {
  return operation.usesBooking() && operation.receipt != nullptr &&
         (operation.verb == Verb::Settle || operation.receipt->ledgerId != 0);
}

/// The port of `Ledger::concerns`, before the outcome is known.
inline bool concernsRecord(const Operation& operation) noexcept {
  if (operation.verb == Verb::Take || operation.verb == Verb::Charge) return operation.receipt != nullptr;
  return operation.mayLowerUsage() && !operation.changesNothing();
}

inline std::string_view verbOf(const Operation& operation) noexcept {
  switch (operation.verb) {
    case Verb::Take:
      // An attempt that got no answer may have been charged, and must not be again.
      if (operation.terms != nullptr && operation.terms->mayBeCharged) return "peek";
      return operation.upTo ? "takeUpTo" : "take";
    case Verb::Peek:
    case Verb::PeekCached: return operation.upTo ? "peekUpTo" : "peek";
    case Verb::Charge: return "charge";
    case Verb::Refund: return "refund";
    case Verb::Undo:
    case Verb::Cancel:
    case Verb::Settle: return isSettlement(operation) ? "settle" : "undo";
    case Verb::Block: return "block";
    case Verb::Unblock: return "unblock";
    case Verb::Reset: return "reset";
  }
  return {};
}

/// What an operation asks for, before the state is known.
inline Count amountOf(const Operation& operation) noexcept {
  if (operation.usesBooking() && operation.verb != Verb::Settle) return operation.booking.n;
  const bool settles = operation.terms != nullptr && operation.terms->upToLimit;
  return settles ? least(operation.n, operation.policy->capacity()) : operation.n;
}

/// Longer than any time that the script knows.
inline constexpr Micros endless = 100'000'000'000'000'000;

/// `now` is by the limiter's clock, which the script goes by too if it `isSupplied`.
inline Arguments encodeArguments(const Operation& operation, Time now, bool isSupplied, bool declaresRecord) {
  const AnySettings& settings = PolicyAccess::settings(*operation.policy);
  const PolicyNumbers& numbers = settings.numbers;
  const bool queues = numbers.delayAfter != PolicyNumbers::noQueue;

  std::array<std::optional<std::int64_t>, 6> extra;
  if (const WaitTerms* terms = operation.terms; terms != nullptr && operation.isRequest()) {
    if (terms->wasDue && (isSupplied || terms->clockOffset))
      extra[0] = floorMicros(terms->asOf + terms->clockOffset.value_or(0));
    if (terms->deadline != forever) extra[1] = floorMicros(terms->deadline) - floorMicros(now);
    if (terms->deadline != forever) extra[2] = queues ? numbers.delayAfter : numbers.capacity;
    if (terms->reserved > 0) extra[3] = terms->reserved;
  } else if (operation.verb == Verb::Refund && operation.takenAt != forever) {
    extra[0] = floorMicros(now) - floorMicros(operation.takenAt);
  } else if (operation.verb == Verb::Block) {
    extra[0] = operation.span == forever ? endless : ceilMicros(operation.span);
  } else if (const Receipt* receipt = operation.receipt; declaresRecord && !operation.mayLowerUsage()) {
    extra[4] = receipt->parts;
    if (receipt->extra > 0) extra[5] = receipt->extra;
  } else if (isSettlement(operation)) {
    extra = {floorMicros(operation.booking.time), receipt->ledgerId, receipt->serial, receipt->refundedBefore,
             operation.booking.n};
  } else if (operation.usesBooking()) {
    const Quotient level = divide(operation.booking.level, numbers.period);
    extra = {floorMicros(operation.booking.time), level.whole, level.remainder / 1000};
    if (queues && operation.verb == Verb::Cancel) extra[3] = numbers.delayAfter;
  }

  const auto text = [](std::optional<std::int64_t> number) { return number ? std::to_string(*number) : std::string{}; };
  // A negative n must be refused, and spoil its list, as one that is too large does.
  const Count n = amountOf(operation);
  const std::string_view verb = operation.changesNothing() ? "peek" : verbOf(operation);
  const Count forNegative = operation.upTo ? 0 : 3 * maxCount;
  return {std::string{nameOf(settings.kind)},
          text(numbers.capacity),
          text(numbers.period / 1000),
          text(settings.kind == AlgorithmKind::CalendarWindow ? numbers.anchor : numbers.count),
          n == 1 ? std::string{} : text(n >= 0 ? least(n, 3 * maxCount) : forNegative),
          std::string{verb == "take" ? "" : verb},
          isSupplied ? text(floorMicros(now)) : std::string{},
          text(extra[0]),
          text(extra[1]),
          text(extra[2]),
          text(extra[3]),
          text(extra[4]),
          text(extra[5])};
}

/// The part of an operation that concerns the key's block, which lies in the limit of `own`.
inline Arguments encodeBlockArguments(const Operation& operation, const Policy& own, Time now, bool isSupplied) {
  Operation part{operation.store, operation.key, &own, operation.verb == Verb::Block ? Verb::Block : Verb::Unblock};
  part.span = operation.span;
  Arguments arguments = encodeArguments(part, now, isSupplied, false);
  if (operation.isRequest()) arguments[5] = "look";
  return arguments;
}

}  // namespace ratekit::redis::detail
