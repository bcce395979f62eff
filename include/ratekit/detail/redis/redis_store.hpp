#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <ratekit/clock/any_clock.hpp>
#include <ratekit/detail/redis/call_tally.hpp>
#include <ratekit/detail/redis/complaints.hpp>
#include <ratekit/detail/redis/key_name.hpp>
#include <ratekit/detail/redis/lines.hpp>
#include <ratekit/detail/redis/mailbox.hpp>
#include <ratekit/detail/redis/script_sender.hpp>
#include <ratekit/detail/redis/script_sequence.hpp>
#include <ratekit/detail/store/store.hpp>
#include <ratekit/redis/options.hpp>

namespace ratekit::redis::detail {

/// Limits in Redis. A list is atomic because it is one script call. When that fails, every request is refused with
/// `StoreDown`. Keys are texts, and every operation has a policy.
///
/// A key's block lies in the Redis key of the limiter's own policy, so an operation under another limit has two keys.
class RedisStore final : public Store {
 public:
  RedisStore(Transport& transport, const std::optional<AnyClock>& supplied, Options chosen)
      : options{std::move(chosen)},
        clock{supplied.value_or(AnyClock{})},
        isClockSupplied{supplied.has_value()},
        sender_{transport} {
    checkNameAndTimeout(options.name, options.timeout);
  }

  void apply(std::span<Operation> operations) override {
    std::optional<ScriptSequence> sequence;
    if (!plan(sequence, operations)) return;
    const Deadline start = Deadline::clock::now();
    const Deadline deadline = start + timeoutOf(*sequence);
    while (!handleReply(*sequence, sender_.send(sequence->command(), deadline), start)) {
    }
  }

  std::unique_ptr<RemoteCall> start(std::span<Operation> operations, Signal& signal) override {
    auto call = std::make_unique<AsyncCall>(sender_, signal);
    return call->start(operations) ? std::move(call) : nullptr;
  }

  void answerEarly(Operation& operation) override {
    const Count n = amountOf(operation);
    const Count limit = operation.policy->capacity();
    if (operation.key.text().size() > maxKeyBytes) {
      refuse(operation, {false, Reason::Invalid, limit, 0, never});
    } else if (limit == unlimited && blockHolderOf(operation) == nullptr) {
      AnyState state{0};
      Time blockedUntil = longAgo;
      judge(AnyMeter{PolicyAccess::settings(*operation.policy), state, blockedUntil, 0}, operation);
      operation.result.isConfirmed = true;
    } else if (operation.verb == Verb::PeekCached || (operation.terms != nullptr && (n <= 0 || n > limit))) {
      answerUnasked(operation, {true, Reason::Ok, limit});
    } else if (!operation.usesBooking() || n > 0) {
      return;
    }
    operation.result.isApplied = true;
  }

  void validate(const Policy& policy) override {
    const Nanos period = policy.rate().period().count();
    if (period % 1000 != 0 && policy.algorithm() != AlgorithmKind::Unlimited) {
      fail("the period is ", period, " ns; Redis keeps time in whole microseconds");
    }
    if (isClockSupplied) settingsFor(policy, clock.get());
  }

  void locate(Operation& operation) override {
    const std::string key = nameOf(operation);
    const Transport& transport = sender_.transport();
    operation.location = {&transport, transport.partitionOf(key).value_or(Location::alone),
                          std::hash<std::string>{}(key)};
  }

  bool isSameLimit(const Operation& a, const Operation& b) override {
    return storeOf(a).nameOf(a) == storeOf(b).nameOf(b);
  }
  ClockRef clockOf(const Operation& /*operation*/) override { return ClockRef{clock}; }
  std::shared_ptr<Line> openLine(const Operation& operation) override { return lines_.open(lineOf(operation)); }
  std::shared_ptr<Line> findLine(const Operation& operation) override { return lines_.find(lineOf(operation)); }
  std::vector<std::shared_ptr<Line>> findOtherLines(const Operation& operation) override {
    if (operation.verb != Verb::Block && !liftsBlock(operation)) return {};
    return lines_.findOthers(linesOf(operation), lineOf(operation));
  }

  void addCounts(StoreCounts& counts) override { counts.calls = calls_.counts(); }

  void complain(const std::string& cause) { complaints_.report(options.onError, options.name, cause); }

  const Options options;
  const ClockHolder<AnyClock> clock;
  const bool isClockSupplied;

 private:
  using Entry = ScriptSequence::Entry;

  class AsyncCall final : public RemoteCall {
   public:
    AsyncCall(ScriptSender& sender, Signal& signal) : sender_{sender}, mailbox_{signal} {}

    bool start(std::span<Operation> operations) { return plan(sequence_, operations) && (send(), true); }

    bool poll() override {
      const std::optional<Reply> reply = mailbox_.take();
      if (!reply) return false;
      if (!sequence_->command().needsSource(*reply) && handleReply(*sequence_, *reply, start_)) return true;
      return send(), false;
    }

   private:
    void send() { sender_.sendAsync(sequence_->command(), start_ + timeoutOf(*sequence_), mailbox_.callback()); }

    ScriptSender& sender_;
    std::optional<ScriptSequence> sequence_;
    Deadline start_ = Deadline::clock::now();
    Mailbox mailbox_;
  };

  static RedisStore& storeOf(const Operation& operation) noexcept {
    return static_cast<RedisStore&>(operation.store->unwrapped());
  }

  static std::string_view keyOf(const Operation& operation) { return operation.key.text().substr(0, maxKeyBytes + 1); }

  [[nodiscard]] std::string nameOf(const Operation& operation, const Policy* under = nullptr) const {
    return keyName(options.name, under != nullptr ? *under : *operation.policy, keyOf(operation), options.colocate);
  }

  /// What the names of all lines of one key begin with, and no others.
  static std::string linesOf(const Operation& operation) {
    return std::to_string(keyOf(operation).size()).append(":").append(keyOf(operation));
  }
  [[nodiscard]] std::string lineOf(const Operation& operation) const { return linesOf(operation) + nameOf(operation); }

  static bool liftsBlock(const Operation& operation) noexcept {
    return operation.verb == Verb::Unblock || operation.verb == Verb::Reset;
  }

  /// The limiter's own policy, if the operation concerns the key's block, and that lies outside the call's limit.
  static const Policy* blockHolderOf(const Operation& operation) noexcept {
    const Policy* own = operation.store->ownPolicy();
    if (own == nullptr || own->capacity() == unlimited ||
        PolicyAccess::settings(*own).sharesUsageWith(PolicyAccess::settings(*operation.policy))) {
      return nullptr;
    }
    const bool heedsBlock = operation.isRequest() || operation.verb == Verb::Block;
    return liftsBlock(operation) || (heedsBlock && operation.policy->capacity() != unlimited) ? own : nullptr;
  }

  /// False if the pending operations are several, and do not fit in one call.
  static bool plan(std::optional<ScriptSequence>& sequence, std::span<Operation> operations) {
    std::vector<Entry> entries;
    entries.reserve(operations.size());
    bool goesInParts = false;
    for (Operation& operation : operations) {
      if (operation.isPending() && !storeOf(operation).addEntries(entries, operation)) goesInParts = true;
    }
    if (goesInParts && entries.size() > 2) return false;
    sequence.emplace(std::move(entries), goesInParts);
    return true;
  }

  /// False if they cannot go in one call.
  bool addEntries(std::vector<Entry>& entries, Operation& operation) const {
    const Policy* own = blockHolderOf(operation);
    if (own != nullptr) {
      const bool isAll = operation.verb == Verb::Block || operation.policy->capacity() == unlimited;
      entries.push_back({&operation, nameOf(operation, own), ClockRef{clock}, isClockSupplied, own, isAll});
      if (isAll) return true;
    }
    entries.push_back({&operation, nameOf(operation), ClockRef{clock}, isClockSupplied});
    Entry& limit = entries.back();
    if (concernsRecord(operation)) limit.record = recordName(limit.key);
    if (own == nullptr) return true;
    const std::optional<std::size_t> partition = sender_.transport().partitionOf(limit.key);
    return partition && partition == sender_.transport().partitionOf(entries[entries.size() - 2].key);
  }

  /// The shortest timeout of the limiters that take part holds.
  static std::chrono::nanoseconds timeoutOf(const ScriptSequence& sequence) {
    Nanos timeout = maxPeriod;
    for (const Entry& entry : sequence.entries()) {
      timeout = least(timeout, storeOf(*entry.operation).options.timeout.value);
    }
    return std::chrono::nanoseconds{timeout};
  }

  /// False if there is another command to send.
  static bool handleReply(ScriptSequence& sequence, const Reply& reply, Deadline start) {
    using Status = ScriptSequence::Status;
    const Status status = sequence.read(reply);
    if (status == Status::SendNext || status == Status::NotAsOne) return status == Status::NotAsOne;
    const auto time = Deadline::clock::now() - start;
    for (const Entry& entry : sequence.entries()) {
      if (!entry.isLast) continue;
      if (status == Status::Failed) answerFailure(*entry.operation, sequence.mayHaveRun());
      storeOf(*entry.operation).calls_.add(time, status == Status::Failed);
    }
    for (const Entry& entry : sequence.entries()) {
      if (!entry.isLast || entry.operation->result.isConfirmed) continue;
      storeOf(*entry.operation)
          .complain(
              status == Status::Failed
                  ? causeOf(reply)
                  : "a ticket gives nothing back: its record cannot be read, or could not be written at the take");
    }
    return true;
  }

  static void answerFailure(Operation& operation, bool mayHaveRun) noexcept {
    if (operation.isRequest()) {
      answerUnasked(operation, {operation.n == 0, Reason::StoreDown, operation.policy->capacity(), 0,
                                std::chrono::seconds{operation.n == 0 ? 0 : 1}});
    }
    if (operation.usesBooking()) operation.booking = {};
    if (operation.terms != nullptr && operation.verb == Verb::Take && mayHaveRun) operation.terms->mayBeCharged = true;
    operation.result.isApplied = true;
    operation.result.isConfirmed = false;
    operation.result.mayHaveRun = mayHaveRun && !operation.isRequest();
  }

  /// A bad request is refused as such, without the server.
  static void answerUnasked(Operation& operation, Decision decision) noexcept {
    const Count n = operation.result.amount = amountOf(operation);
    if (!operation.upTo && (n < 0 || n > decision.limit)) {
      decision = {false, n < 0 ? Reason::Invalid : Reason::TooLarge, decision.limit, 0, never};
    } else {
      operation.result.source = Result::Source::Unanswered;
    }
    refuse(operation, decision);
    if (operation.terms != nullptr) operation.terms->release = operation.terms->now;
  }

  ScriptSender sender_;
  Lines lines_;
  Complaints complaints_;
  CallTally calls_;
};

}  // namespace ratekit::redis::detail
