#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>

#include <ratekit/clock/clock.hpp>
#include <ratekit/detail/clock/cpu_counter.hpp>
#include <ratekit/detail/vocabulary/wide.hpp>

namespace ratekit::detail {

/// What a `CounterClock` reads. Tests put a simulated machine in its place.
struct ThisMachine {
  static bool hasSteadyCounter() { return counterIsSteady(); }
  static std::uint64_t ticks() noexcept { return readCounter(); }
  static Time steadyTime() noexcept { return toTime(std::chrono::steady_clock::now()); }
  static void sleep(Nanos span) { std::this_thread::sleep_for(std::chrono::nanoseconds{span}); }
};

/// Turns counter ticks into `steady_clock`'s time. Thread-safe.
///
/// A counter can restart or leap, as in a suspend, and nothing announces it. So it is believed only for a short
/// interval after each look at `steady_clock`; a reading outside that interval causes the next look.
template <class Machine>
class CounterClock {
 public:
  static constexpr Nanos interval = 10'000'000;

  RATEKIT_DETAIL_NOINLINE CounterClock() : nanosPerTick_{calibrate()} { startInterval(Machine::steadyTime()); }

  [[nodiscard]] bool usesCounter() const noexcept { return nanosPerTick_ != 0; }

  [[nodiscard]] Time now() noexcept {
    if (!usesCounter()) return Machine::steadyTime();
    const Reading reading = read();
    return reading.isInInterval() ? reading.time : resynchronize();
  }

 private:
  static constexpr int fractionBits = 40;

  struct Reading {
    Time intervalStart;
    Time time;

    /// A time before the start wraps round, and so fails the same comparison.
    [[nodiscard]] bool isInInterval() const noexcept { return elapsed(intervalStart, time) < std::uint64_t{interval}; }
  };

  struct Sample {
    std::uint64_t ticks = 0;
    Time time = 0;
  };

  /// Both clocks at one instant: the tightest of several tries, since any one may be interrupted.
  static Sample sample() noexcept {
    Sample best;
    std::uint64_t narrowest = UINT64_MAX;
    for (int i = 0; i < 64; ++i) {
      const std::uint64_t first = Machine::ticks();
      const Time time = Machine::steadyTime();
      const std::uint64_t width = Machine::ticks() - first;
      if (width < narrowest) {
        narrowest = width;
        best = {first + width / 2, time};
      }
    }
    return best;
  }

  static std::uint64_t calibrate() {
    if (!Machine::hasSteadyCounter()) return 0;
    const Sample start = sample();
    Machine::sleep(interval);
    const Sample end = sample();
    if (end.ticks <= start.ticks) return 0;
    const Wide nanos = product(end.time - start.time, std::uint64_t{1} << fractionBits);
    return static_cast<std::uint64_t>(divide(nanos, static_cast<std::int64_t>(end.ticks - start.ticks)).whole);
  }

  /// The counter in nanoseconds, modulo 2^64.
  [[nodiscard]] std::uint64_t counterNanos() const noexcept {
    const Wide nanos = product(Machine::ticks(), nanosPerTick_);
    return (nanos.high << (64 - fractionBits)) | (nanos.low >> fractionBits);
  }

  [[nodiscard]] Reading read() const noexcept {
    // The start goes first: a newer offset gives a time past an older interval, so a mixed pair is not believed.
    const Time start = intervalStart_.load(std::memory_order_acquire);
    return {start, static_cast<Time>(counterNanos() + offset_.load(std::memory_order_relaxed))};
  }

  void startInterval(Time time) noexcept {
    offset_.store(static_cast<std::uint64_t>(time) - counterNanos(), std::memory_order_relaxed);
    intervalStart_.store(time, std::memory_order_release);
  }

  RATEKIT_DETAIL_NOINLINE Time resynchronize() noexcept {
    // Not a mutex, which some libraries destroy at exit, while other threads may still read the time.
    while (resynchronizing_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
    Reading reading = read();
    if (elapsed(reading.time, reading.intervalStart) < std::uint64_t{interval}) {
      reading.time = reading.intervalStart;  // this core's counter only lags the one that started the interval
    } else if (!reading.isInInterval()) {    // else another thread was first
      // Any time in the old interval may have been handed out, and the clock must not step back.
      reading.time = most(Machine::steadyTime(), reading.intervalStart + interval);
      startInterval(reading.time);
    }
    resynchronizing_.store(false, std::memory_order_release);
    return reading.time;
  }

  std::uint64_t nanosPerTick_;  // fixed point; 0 if the counter cannot be trusted
  std::atomic<std::uint64_t> offset_{0};
  std::atomic<Time> intervalStart_{0};
  std::atomic<bool> resynchronizing_{false};
};

}  // namespace ratekit::detail
