#pragma once

#include <mutex>
#include <optional>
#include <utility>

#include <ratekit/clock/sleep.hpp>
#include <ratekit/detail/algorithm/meter.hpp>
#include <ratekit/detail/store/line.hpp>
#include <ratekit/detail/vocabulary/fail.hpp>

namespace ratekit::detail {

struct WaitRequest {
  Count n;
  Nanos timeout = forever;
  bool canSayNo = false;  // it returns a bool
  bool upTo = false;      // settle for the limit, where n is above it
};

/// How a wait ended.
struct WaitResult {
  Turn::Status status = Turn::Status::Waiting;
  Count n = 0;
  Count limit = 0;
  Reason reason = Reason::Ok;  // why it was impossible

  [[nodiscard]] bool admitted() const noexcept { return status == Turn::Status::Admitted; }

  /// For the waits that have no other way to say no.
  Count valueOrThrow() const {
    if (admitted()) return n;
    if (n < 0) fail("cannot wait for ", n, "; n must not be negative");
    if (reason == Reason::Invalid) fail("cannot wait on a key of over 1024 bytes");
    fail("cannot wait for ", n, ", which is above the limit of ", limit);
  }
};

template <class Handle>
void cancelBooking(const Handle& handle, Time now, const Booking& booking) {
  const auto undo = [&](auto& meter) {
    meter.cancel(booking);
    return true;
  };
  handle.apply(now, undo, [](const Decision& /*refusal*/) { return false; });
  if (const auto line = handle.line()) line->wake(now, Line::Change::Usage);
}

/// One wait on one limit in this process, as steps that never block. A thread or an event loop sleeps between them.
///
/// A `Handle` names the limit. It has `now()`, `clock()`, `line()`, and `apply(clock, verb, otherwise)`, which returns
/// `verb(meter)`, or `otherwise(refusal)` where a key is invalid or finds no room.
template <class Handle>
class Wait final : Place {
 public:
  Wait(Handle handle, WaitRequest request, Signal& wakes)
      : Place{wakes, nextTicket()}, handle_{std::move(handle)}, line_{handle_.line()}, request_{request} {}

  ~Wait() override {
    if (!joined_) return;
    const std::lock_guard lock{*line_};
    if (turn.waiting()) line_->leave(*this, handle_.now(), handle_.now());
  }

  /// When to step again, or nothing once the wait is over.
  std::optional<Alarm> step() {
    const Time now = handle_.now();
    std::unique_lock lock{*line_};
    if (!joined_) join(now);
    if (turn.waiting() && !signal.stopped()) line_->serve(now);
    signal.clear();
    if (turn.waiting() && (signal.stopped() || (now >= deadline && deadline != forever))) line_->leave(*this, now, now);
    if (turn.waiting()) return Alarm{line_->head() == this ? line_->nextEvent() : deadline, line_->nextEvent()};
    lock.unlock();

    if (turn.status == Turn::Status::Admitted && turn.at > admittedAt_ && turn.at > now) {
      if (!signal.stopped()) return Alarm{turn.at};
      cancelBooking(handle_, now, booking_);
      turn = {Turn::Status::GaveUp};
    }
    result_.status = turn.status;
    joined_ = false;
    return std::nullopt;
  }

  void sleep(Alarm alarm, ThreadSignal& wakes) const { ClockAccess::sleep(handle_.clock(), alarm, wakes); }
  [[nodiscard]] const WaitResult& result() const noexcept { return result_; }
  [[nodiscard]] const Handle& handle() const noexcept { return handle_; }

 private:
  void join(Time now) {
    from = now;
    deadline = after(now, request_.timeout);
    line_->join(*this);
    joined_ = true;
    if (!signal.stopped()) line_->review(*this, now);
  }

  [[nodiscard]] bool isGuest() const noexcept override { return false; }

  Turn attempt(Time now, bool first) override {
    if (signal.stopped()) return {Turn::Status::GaveUp};
    admittedAt_ = now;
    return handle_.apply(
        now, [&](auto& meter) { return attempt(meter, now, first); },
        [&](const Decision& refusal) -> Turn {
          result_ = {.n = request_.n, .reason = refusal.reason};
          if (refusal.reason == Reason::Invalid) return {Turn::Status::Impossible};
          return {Turn::Status::Waiting, after(now, refusal.retryAfter.count())};
        });
  }

  template <Algorithm A>
  Turn attempt(Meter<A>& meter, Time now, bool first) {
    const Count n = request_.upTo ? least(request_.n, meter.limit()) : request_.n;
    result_ = {.n = n, .limit = meter.limit()};
    if (n < 0 || n > meter.limit()) return {Turn::Status::Impossible};
    if (n == 0) return {Turn::Status::Admitted, now};
    if (!first) return {};

    const Plan plan = meter.plan(n, from);
    if (plan.due > meter.now() || plan.release == forever) {
      return {Turn::Status::Waiting, plan.release == forever ? forever : plan.due};
    }
    // The limit's time may stand ahead of the clock that the deadline and the delay go by.
    const Time release = after(least(plan.due, now), until(plan.due, plan.release));
    if (release > deadline) return {};
    booking_ = meter.book(n, plan.takeAt);
    return {Turn::Status::Admitted, release};
  }

  Handle handle_;
  decltype(std::declval<Handle&>().line()) line_;
  WaitRequest request_;
  WaitResult result_;
  Booking booking_;
  Time admittedAt_ = longAgo;
  bool joined_ = false;
};

/// Runs the steps of a wait on this thread.
template <class Handle>
WaitResult blockOn(Handle handle, WaitRequest request, ThreadSignal& signal) {
  typename Handle::Waiter wait{std::move(handle), request, signal};
  while (const std::optional<Alarm> alarm = wait.step()) wait.sleep(*alarm, signal);
  return wait.result();
}

template <class Handle>
WaitResult blockOn(Handle handle, WaitRequest request) {
  ThreadSignal signal;
  return blockOn(std::move(handle), request, signal);
}

#if RATEKIT_HAS_STOP_TOKEN
template <class Handle>
WaitResult blockOn(Handle handle, WaitRequest request, const std::stop_token& stop) {
  ThreadSignal signal;
  const std::stop_callback wake{stop, [&signal] { signal.stop(); }};
  return blockOn(std::move(handle), request, signal);
}
#endif

}  // namespace ratekit::detail
