#pragma once

#include <chrono>

#include <ratekit/clock/clock.hpp>
#include <ratekit/detail/keyed/snapshot/carry_over.hpp>

// How much time passed between a save and a load, and so what the saved times mean on the loading clock.

namespace ratekit::detail::snapshot {

/// One instant by a limiter's clock, and by `system_clock`.
struct ClockReading {
  bool countsFrom1970 = false;
  Time own = 0;
  Time wall = 0;
};

template <ClockLike Clock>
ClockReading readClocks(const ClockHolder<Clock>& clock) {
  constexpr Nanos closeEnough = 100'000;
  ClockReading reading{countsFrom1970(clock.get())};
  // A pause between the two reads would look like a change of epoch.
  for (int attempt = 0; attempt < 8; ++attempt) {
    reading.wall = toTime(std::chrono::system_clock::now());
    reading.own = clock.now();
    if (until(reading.wall, toTime(std::chrono::system_clock::now())) <= closeEnough) break;
  }
  return reading;
}

constexpr EpochShift shiftBetween(const ClockReading& saved, const ClockReading& now) noexcept {
  constexpr Nanos tolerance = 10'000'000;
  if (saved.countsFrom1970 && now.countsFrom1970) return {now.own, now.own};
  const Time expected = after(saved.own, until(saved.wall, now.wall));
  // A steady clock that agrees with the wall clock has kept its epoch. Trusting it keeps windows exactly in place.
  const bool agrees = until(least(expected, now.own), most(expected, now.own)) <= tolerance;
  return {agrees ? now.own : expected, now.own};
}

}  // namespace ratekit::detail::snapshot
