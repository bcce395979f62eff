#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <ratekit/clock/any_clock.hpp>
#include <ratekit/detail/store/redis/call_tally.hpp>
#include <ratekit/detail/store/redis/client/breaker.hpp>
#include <ratekit/detail/store/redis/complaints.hpp>
#include <ratekit/detail/store/redis/key_name.hpp>
#include <ratekit/detail/store/redis/lines.hpp>
#include <ratekit/detail/store/redis/script_call.hpp>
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
        transport_{transport} {
    if (options.timeout.value <= 0) fail("timeout is ", options.timeout.value, " ns; expected more than 0");
    if (options.name.size() > maxKeyBytes) {
      fail("name is ", static_cast<Count>(options.name.size()), " bytes long; expected at most 1024");
    }
  }

  void apply(std::span<Operation> operations) override {
    ScriptCall call{entriesOf(operations)};
    const Deadline start = Deadline::clock::now();
    if (transportLife_.expired()) return settle(call, Reply::unsent("the client is gone"), start);
    const Deadline deadline = start + timeoutOf(call);
    const auto send = [&] {
      try {
        Reply reply = transport_.execute(call.routingKey(), call.command(), deadline);
        return call.needsSource(reply) ? transport_.execute(call.routingKey(), call.command(), deadline) : reply;
      } catch (const std::exception& error) {
        return Reply::failure(error.what());
      }
    };
    settle(call, transport_.failsFast() ? send() : breaker_.guard(deadline, send), start);
  }

  std::unique_ptr<RemoteCall> start(std::span<Operation> operations, Signal& signal) override {
    auto call = std::make_unique<AsyncCall>(*this, operations, signal);
    call->send();
    return call;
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
    operation.location = {&transport_, transport_.partitionOf(key).value_or(Location::alone),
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
  /// The transport's thread only drops the reply in a mailbox. All else happens on the thread that polls.
  class AsyncCall final : public RemoteCall {
   public:
    AsyncCall(RedisStore& store, std::span<Operation> operations, Signal& signal)
        : store_{store}, call_{entriesOf(operations)}, deadline_{start_ + timeoutOf(call_)} {
      mailbox_->signal = &signal;
    }
    ~AsyncCall() override {
      const std::lock_guard lock{mailbox_->mutex};
      mailbox_->signal = nullptr;
    }

    void send() {
      // A call that was cancelled goes on by itself, and so may outlast its limiter's client.
      if (store_.transportLife_.expired()) return mailbox_->deliver(Reply::unsent("the client is gone"));
      if (!epoch_ && !store_.transport_.failsFast()) {
        epoch_ = store_.breaker_.admit(deadline_);
        if (!epoch_) return mailbox_->deliver(store_.breaker_.rejection());
      }
      try {
        store_.transport_.executeAsync(call_.routingKey(), call_.command(), deadline_,
                                       [mailbox = mailbox_](Reply reply) { mailbox->deliver(std::move(reply)); });
      } catch (const std::exception& error) {
        mailbox_->deliver(Reply::failure(error.what()));
      }
    }

    bool poll() override {
      std::unique_lock lock{mailbox_->mutex};
      const std::optional<Reply> reply = std::exchange(mailbox_->reply, std::nullopt);
      lock.unlock();
      if (!reply) return false;
      if (call_.needsSource(*reply)) return send(), false;
      if (epoch_) store_.breaker_.record(*epoch_, *reply);
      settle(call_, *reply, start_);
      return true;
    }

   private:
    struct Mailbox {
      void deliver(Reply delivered) {
        const std::lock_guard lock{mutex};
        reply = std::move(delivered);
        if (signal != nullptr) signal->raise();
      }

      std::mutex mutex;
      std::optional<Reply> reply;
      Signal* signal = nullptr;
    };

    RedisStore& store_;
    ScriptCall call_;
    Deadline start_ = Deadline::clock::now();
    Deadline deadline_;
    std::optional<Breaker::Epoch> epoch_;
    std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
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

  Transport& transport_;
  std::weak_ptr<const void> transportLife_ = TransportAccess::life(transport_);
  Breaker breaker_;
  Lines lines_;
  Complaints complaints_;
  CallTally calls_;
};

}  // namespace ratekit::redis::detail
