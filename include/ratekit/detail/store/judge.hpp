#pragma once

#include <chrono>
#include <utility>

#include <ratekit/detail/algorithm/meter.hpp>
#include <ratekit/detail/store/operation.hpp>

// What an operation means, for every store: `judge` answers it, and if its whole list is admitted, `commit` carries it
// out.

namespace ratekit::detail {

/// Refuses a request, with the time at which to ask again. A waiter is told that time too.
inline void refuse(Operation& operation, const Decision& refusal) noexcept {
  operation.result.decision = refusal;
  if (operation.terms != nullptr) operation.terms->dueAt = after(operation.terms->now, refusal.retryAfter.count());
}

/// A waiter must leave room for those ahead of it, and be through any delay by its deadline.
template <Algorithm A>
RATEKIT_DETAIL_COLD void judgeWaiter(const Meter<A>& meter, Count n, WaitTerms& terms, Decision& decision) noexcept {
  terms.dueAt = forever;
  terms.release = terms.now;
  if (n <= 0 || n > meter.limit()) return;
  terms.recovery = meter.recovery(n);
  const Count room = after(n, terms.reserved);
  const Nanos wait = meter.untilRoomFor(room);
  // The limit's time may stand ahead of the clock that the deadline and the delay go by.
  terms.release = after(least(meter.now(), terms.now), decision.delay.count());
  if (wait == 0 && terms.release != forever && terms.release <= terms.deadline) return;
  decision = {false, Reason::Limited, meter.limit(), 0, std::chrono::nanoseconds{wait}};
  if (wait > 0 && room <= meter.limit()) terms.dueAt = after(terms.asOf, wait);
}

template <Algorithm A>
void judge(const Meter<A>& meter, Operation& operation) noexcept {
  if (!operation.isRequest()) return;
  Result& result = operation.result;
  result.amount = operation.upTo ? most(least(operation.n, meter.available()), 0) : operation.n;
  if (operation.terms != nullptr && operation.terms->upToLimit) result.amount = least(result.amount, meter.limit());
  result.decision = meter.peek(result.amount);
  result.isBlocked = meter.blocked();
  if (operation.usage != nullptr) *operation.usage = meter.usage();
  if (operation.terms != nullptr) judgeWaiter(meter, result.amount, *operation.terms, result.decision);
}

template <Algorithm A>
RATEKIT_DETAIL_INLINE inline void commitTake(Meter<A>& meter, Operation& operation) {
  if (operation.result.amount > 0) {
    operation.booking = meter.book(operation.result.amount, operation.terms != nullptr && operation.terms->wasDue);
  }
  if (operation.wantsUntilMore) operation.result.untilMore = meter.untilUsed(most(meter.used() - 1, 0));
}

template <Algorithm A>
void commit(Meter<A>& meter, Operation& operation) {
  switch (operation.verb) {
    case Verb::Take: return commitTake(meter, operation);
    case Verb::Peek:
    case Verb::PeekCached: return;
    case Verb::Charge: return meter.charge(operation.n);
    case Verb::Refund: return meter.refund(operation.n, operation.takenAt);
    case Verb::Undo:
    case Verb::Cancel: return meter.cancel(std::exchange(operation.booking, {}), operation.verb == Verb::Cancel);
    case Verb::Settle: return;  // without a ledger nothing is known to count
    case Verb::Block: operation.result.isBlocked = meter.blocked(); return meter.blockFor(operation.span);
    case Verb::Unblock: return meter.unblock();
    case Verb::Reset: return meter.reset();
  }
}

}  // namespace ratekit::detail
