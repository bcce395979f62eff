#pragma once

#include <chrono>

#include <ratekit/clock/clock.hpp>
#include <ratekit/detail/clock/counter_clock.hpp>

namespace ratekit {

/// The CPU's counter as a clock: cheaper to read than `steady_clock`, from which it drifts slightly. If the counter
/// restarts, as after a suspend, the time carries on from `steady_clock`.
/// The first use takes about 10 ms to calibrate. Where the counter cannot be trusted, this is `steady_clock`.
class TscClock {
 public:
  using duration = std::chrono::nanoseconds;
  using rep = duration::rep;
  using period = duration::period;
  using time_point = detail::SteadyTime;
  static constexpr bool is_steady = true;  // NOLINT(readability-identifier-naming)

  static time_point now() { return time_point{duration{counterClock().now()}}; }

  /// False where `now()` reads `steady_clock` instead.
  static bool usesCounter() { return counterClock().usesCounter(); }

 private:
  static detail::CounterClock<detail::ThisMachine>& counterClock() {
    static detail::CounterClock<detail::ThisMachine> clock;
    return clock;
  }
};

}  // namespace ratekit
