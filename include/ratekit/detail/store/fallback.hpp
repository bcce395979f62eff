#pragma once

#include <ratekit/detail/store/store.hpp>
#include <ratekit/detail/vocabulary/on_exit.hpp>

namespace ratekit::detail {

/// Answers in place of a store that is down, which by itself refuses.
class Fallback final : public StoreWrapper {
 public:
  /// Lets a store in memory stand in, or without one admits everything.
  Fallback(Store& inner, Store* standIn, bool hasOtherClock) noexcept
      : StoreWrapper{inner}, standIn_{standIn}, hasOtherClock_{hasOtherClock} {}

  void answerEarly(Operation& operation) override {
    if (operation.usesBooking() && operation.isBookedInFallback) return applyToStandIn(operation);
    inner().answerEarly(operation);
  }

  void amend(Operation& operation) override {
    inner().amend(operation);
    if (operation.verb == Verb::Take && operation.n > 0) operation.isBookedInFallback = false;
    if (operation.isRequest()) {
      if (operation.result.decision.reason == Reason::StoreDown) answerRequest(operation);
    } else if (standIn_ != nullptr && !operation.usesBooking()) {
      // A reset always reaches both, or the next outage would bring back what it cleared.
      if (!operation.result.isConfirmed || operation.verb == Verb::Reset) applyToStandIn(operation);
    }
  }

 private:
  void answerRequest(Operation& operation) {
    Result& result = operation.result;
    if (standIn_ == nullptr) {
      if (operation.upTo) result.amount = most(least(operation.n, result.decision.limit), 0);
      result.decision = {true, Reason::StoreDown, result.decision.limit};
      return;
    }
    // A waiter looks again when the store may be back, if the stand-in has no room before that.
    const Time nextLook = operation.terms != nullptr ? operation.terms->dueAt : forever;
    applyToStandIn(operation);
    if (operation.terms != nullptr) operation.terms->dueAt = least(operation.terms->dueAt, nextLook);
    if (operation.verb == Verb::Take && operation.n > 0) operation.isBookedInFallback = true;
    result.decision.reason = Reason::StoreDown;
    result.source = Result::Source::Fallback;
  }

  void applyToStandIn(Operation& operation) {
    Operation copy = operation;
    copy.store = standIn_;
    copy.location = {};
    copy.notes = {};
    copy.result.isApplied = false;
    const Nanos ahead = hasOtherClock_ ? standIn_->clockOf(copy).now() - clockOf(copy).now() : 0;
    {
      shiftTimes(copy, ahead);
      const OnExit shiftBack{[&] { shiftTimes(copy, -ahead); }};
      standIn_->apply({&copy, 1});
    }
    operation.booking = copy.booking;
    if (operation.isRequest()) operation.result = copy.result;
    operation.result.isApplied = true;
  }

  static void shiftTimes(Operation& operation, Nanos by) noexcept {
    const auto shift = [by](Time& time) {
      time = by >= 0 || time == forever ? after(time, most(by, 0)) : before(time, -by);
    };
    shift(operation.takenAt);
    if (WaitTerms* terms = operation.terms) {
      for (Time* time : {&terms->now, &terms->asOf, &terms->deadline, &terms->dueAt, &terms->release}) shift(*time);
    }
  }

  Store* standIn_;
  bool hasOtherClock_;
};

}  // namespace ratekit::detail
