#pragma once

#include <chrono>
#include <cstddef>
#include <memory>

#include <ratekit/clock/clock.hpp>
#include <ratekit/detail/vocabulary/fail.hpp>

#ifndef RATEKIT_NO_THREADS
#include <ratekit/detail/clock/timeline.hpp>
#endif

namespace ratekit {

namespace detail {

struct ClockAccess;

#ifdef RATEKIT_NO_THREADS
/// Without threads, nobody sleeps.
class Timeline {
 public:
  explicit Timeline(bool /*jumps*/) noexcept {}
  [[nodiscard]] Time now() const noexcept { return now_; }
  void change(std::regular_invocable<Time> auto next) { now_ = next(now_); }

 private:
  Time now_ = 0;
};
#endif

}  // namespace detail

/// Simulated time, starting at 0. Copies share one time. Thread-safe.
class ManualClock {
 public:
  using duration = std::chrono::nanoseconds;
  using time_point = detail::SteadyTime;

  ManualClock() : ManualClock{false} {}
  // There is no move, so no clock is ever left without a time.
  ManualClock(const ManualClock&) = default;
  ManualClock& operator=(const ManualClock&) = default;
  ~ManualClock() = default;

  /// A clock that jumps ahead whenever someone would sleep on it.
  static ManualClock autoAdvancing() { return ManualClock{true}; }

  [[nodiscard]] time_point now() const noexcept { return time_point{duration{timeline_->now()}}; }

  /// Moves the time, and wakes those whose wait is over. A negative span moves it back.
  void advance(detail::DurationArg span) const {
    timeline_->change([by = span.value](detail::Time now) {
      return by >= 0 ? detail::after(now, by) : detail::before(now, -detail::most(by, -detail::forever));
    });
  }

  /// Sets the time, which may be in the past.
  void set(detail::DurationArg sinceEpoch) const {
    timeline_->change([&](detail::Time /*now*/) { return sinceEpoch.value; });
  }

#ifndef RATEKIT_NO_THREADS
  /// Blocks until at least `count` waiters are asleep on this clock, queued ones included.
  void awaitSleepers(detail::CountArg count) const {
    timeline_->awaitSleepers(static_cast<std::size_t>(detail::checkedAmount("awaitSleepers", count)));
  }

  /// Blocks until the clock shows `time`.
  void sleepUntil(time_point time) const {
    detail::ThreadSignal signal;
    timeline_->sleep({detail::toTime(time)}, signal);
  }
#endif

#if RATEKIT_HAS_STOP_TOKEN
  /// Blocks until the clock shows `time`, or a stop is requested.
  void sleepUntil(time_point time, const std::stop_token& stop) const {
    detail::ThreadSignal signal;
    const std::stop_callback wake{stop, [&signal] { signal.stop(); }};
    timeline_->sleep({detail::toTime(time)}, signal);
  }
#endif

 private:
  friend detail::ClockAccess;

  explicit ManualClock(bool jumps) : timeline_{std::make_shared<detail::Timeline>(jumps)} {}

  [[nodiscard]] detail::Timeline* timeline() const noexcept { return timeline_.get(); }

  std::shared_ptr<detail::Timeline> timeline_;
};

}  // namespace ratekit
