#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <ratekit/clock/any_clock.hpp>
#include <ratekit/detail/store/redis/call_tally.hpp>
#include <ratekit/detail/store/redis/complaints.hpp>
#include <ratekit/detail/store/redis/key_name.hpp>
#include <ratekit/detail/store/redis/lines.hpp>
#include <ratekit/detail/store/redis/mailbox.hpp>
#include <ratekit/detail/store/redis/script_call.hpp>
#include <ratekit/detail/store/redis/script_sender.hpp>
#include <ratekit/detail/store/store.hpp>
#include <ratekit/redis/options.hpp>

namespace ratekit::redis::detail {

/// Limits in Redis. A list is atomic because it is one script call. When that fails, every request is refused with
/// `StoreDown`. Keys are texts, and every operation has a policy.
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
    ScriptCall call{entriesOf(operations)};
    const Deadline start = Deadline::clock::now();
    settle(call, sender_.send(call.command(), start + timeoutOf(call)), start);
  }

  std::unique_ptr<RemoteCall> start(std::span<Operation> operations, Signal& signal) override {
    return std::make_unique<AsyncCall>(sender_, operations, signal);
  }

  void answerEarly(Operation& operation) override {
    const Count n = amountOf(operation);
    const Count limit = operation.policy->capacity();
    if (operation.key.text().size() > maxKeyBytes) {
      refuse(operation, {false, Reason::Invalid, limit, 0, never});
    } else if (limit == unlimited) {
      AnyState state{0};
      Time blockedUntil = longAgo;
      judge(AnyMeter{PolicyAccess::settings(*operation.policy), state, blockedUntil, 0}, operation);
      operation.result.isConfirmed = true;
    } else if (operation.verb == Verb::Guess || (operation.terms != nullptr && (n <= 0 || n > limit))) {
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
  std::shared_ptr<Line> openLine(const Operation& operation) override { return lines_.open(nameOf(operation)); }
  std::shared_ptr<Line> findLine(const Operation& operation) override { return lines_.find(nameOf(operation)); }

  void addCounts(StoreCounts& counts) override { counts.calls = calls_.counts(); }

  void complain(const std::string& cause) { complaints_.report(options.onError, options.name, cause); }

  const Options options;
  const ClockHolder<AnyClock> clock;
  const bool isClockSupplied;

 private:
  class AsyncCall final : public RemoteCall {
   public:
    AsyncCall(ScriptSender& sender, std::span<Operation> operations, Signal& signal)
        : sender_{sender}, call_{entriesOf(operations)}, mailbox_{signal} {
      send();
    }

    bool poll() override {
      const std::optional<Reply> reply = mailbox_.take();
      if (!reply) return false;
      if (call_.command().needsSource(*reply)) return send(), false;
      settle(call_, *reply, start_);
      return true;
    }

   private:
    void send() { sender_.sendAsync(call_.command(), start_ + timeoutOf(call_), mailbox_.callback()); }

    ScriptSender& sender_;
    ScriptCall call_;
    Deadline start_ = Deadline::clock::now();
    Mailbox mailbox_;
  };

  static RedisStore& storeOf(const Operation& operation) noexcept {
    return static_cast<RedisStore&>(operation.store->unwrapped());
  }

  [[nodiscard]] std::string nameOf(const Operation& operation) const {
    return keyName(options.name, *operation.policy, operation.key.text().substr(0, maxKeyBytes + 1), options.colocate);
  }

  static std::vector<ScriptCall::Entry> entriesOf(std::span<Operation> operations) {
    std::vector<ScriptCall::Entry> entries;
    entries.reserve(operations.size());
    for (Operation& operation : operations) {
      if (!operation.isPending()) continue;
      const RedisStore& store = storeOf(operation);
      entries.push_back({&operation, store.nameOf(operation), ClockRef{store.clock}, store.isClockSupplied});
    }
    return entries;
  }

  /// The shortest timeout of the limiters that take part holds.
  static std::chrono::nanoseconds timeoutOf(const ScriptCall& call) {
    Nanos timeout = maxPeriod;
    for (const auto& entry : call.entries()) timeout = least(timeout, storeOf(*entry.operation).options.timeout.value);
    return std::chrono::nanoseconds{timeout};
  }

  static void count(const ScriptCall& call, Deadline start, bool hasFailed) {
    const auto time = Deadline::clock::now() - start;
    for (const auto& entry : call.entries()) storeOf(*entry.operation).calls_.add(time, hasFailed);
  }

  static void settle(ScriptCall& call, const Reply& reply, Deadline start) {
    if (call.decode(reply)) return count(call, start, false);
    // An error means that nothing was written. It may be that of one key, or the keys may lie on different nodes.
    if (reply.type == Reply::Type::Error && call.entries().size() > 1) return;
    count(call, start, true);
    const std::string cause = causeOf(reply);
    for (const auto& entry : call.entries()) {
      Operation& operation = *entry.operation;
      if (operation.isRequest()) {
        answerUnasked(operation, {operation.n == 0, Reason::StoreDown, operation.policy->capacity(), 0,
                                  std::chrono::seconds{operation.n == 0 ? 0 : 1}});
      }
      if (operation.usesBooking()) operation.booking = {};
      if (operation.terms != nullptr && operation.verb == Verb::Take && reply.type == Reply::Type::Failure) {
        operation.terms->mayBeCharged = operation.terms->mayBeCharged || reply.mayHaveRun;
      }
      operation.result.isApplied = true;
    }
    for (const auto& entry : call.entries()) storeOf(*entry.operation).complain(cause);
  }

  /// A bad request is refused as such, without the server.
  static void answerUnasked(Operation& operation, Decision decision) noexcept {
    const Count n = operation.result.amount = amountOf(operation);
    if (!operation.upTo && (n < 0 || n > decision.limit)) {
      decision = {false, n < 0 ? Reason::Invalid : Reason::TooLarge, decision.limit, 0, never};
    } else {
      operation.result.source = Result::Source::Nobody;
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
