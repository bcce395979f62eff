#pragma once

#include <chrono>
#include <mutex>
#include <span>

#include <ratekit/clock/any_clock.hpp>
#include <ratekit/detail/pacer/known_limit.hpp>
#include <ratekit/detail/pacer/upstream.hpp>
#include <ratekit/detail/wait/wait_only_store.hpp>
#include <ratekit/detail/wait/waiter.hpp>

namespace ratekit::http::detail {

/// An `Upstream` and a `KnownLimit` as one limit that can be waited on. An operation's key is the address of its
/// `CallRecord`. Thread-safe.
class PacerStore final : public WaitOnlyStore {
 public:
  PacerStore(Nanos maxWait, const Policy& policy, const AnyClock& clock)
      : clock_{clock}, known_{policy, clock}, upstream_{maxWait} {
    setLine(ownLine_);
  }

  Operation startOf(CallRecord& call) noexcept { return takeOf(1, {&call}); }

  void finish(CallRecord& call, int status, std::span<const HeaderView> headers) {
    change(call, [&] {
      const Time now = clock_.now();
      const bool isSimulated = ClockRef{clock_}.timeline() != nullptr;
      upstream_.finish(call, status, headers, now, isSimulated ? now : toTime(std::chrono::system_clock::now()));
    });
  }

  void finishRefused(CallRecord& call, Nanos atLeast) {
    change(call, [&] { upstream_.finishRefused(call, atLeast, clock_.now()); });
  }

  void abandon(CallRecord& call) {
    change(call, [&] { upstream_.abandon(call); });
  }

  void apply(std::span<Operation> operations) override {
    Operation& operation = operations.front();
    CallRecord& call = *static_cast<CallRecord*>(const_cast<void*>(operation.key.address));
    WaitTerms& terms = *operation.terms;
    const bool isInvalid = call.cost.input < 0 || call.cost.output < 0;
    setAnswer(operation, {false, isInvalid ? Reason::Invalid : Reason::Limited});
    if (isInvalid || operation.onlyLooks()) return;

    const std::lock_guard lock{mutex_};
    terms.dueAt = most(upstream_.dueAt(call.cost, terms.now), known_.dueAt(terms.now));
    if (terms.dueAt > terms.now) return;
    known_.start(terms.now);
    upstream_.start(call, terms.now);
    operation.result.decision = {true, Reason::Ok};
  }

  ClockRef clockOf(const Operation& /*operation*/) override { return ClockRef{clock_}; }

 private:
  /// Ends a call, and lets the line look again.
  void change(CallRecord& call, std::invocable auto action) {
    {
      const std::lock_guard lock{mutex_};
      action();
    }
    call.number = 0;
    Waiter::wake(ownLine_, ClockRef{clock_}, Change::Eased);
  }

  ClockHolder<AnyClock> clock_;
  Line ownLine_;
  std::mutex mutex_;  // after the line's
  KnownLimit known_;
  Upstream upstream_;
};

}  // namespace ratekit::http::detail
