#pragma once

#include <chrono>
#include <concepts>
#include <thread>
#include <type_traits>

#include <ratekit/clock/clock.hpp>
#include <ratekit/clock/manual_clock.hpp>
#include <ratekit/detail/clock/signal.hpp>

namespace ratekit {

class AnyClock;

namespace detail {

template <class C>
concept ChronoClock = requires {
  C::now();
  C::is_steady;
};

#if RATEKIT_HAS_STOP_TOKEN
template <class C>
concept SleepingClock = requires(C& clock, std::stop_token stop) {
  clock.sleepUntil(clock.now(), stop);
};
#else
template <class C>
concept SleepingClock = false;
#endif

template <class C>
concept OwnClock = std::derived_from<C, ManualClock> || std::same_as<std::remove_const_t<C>, AnyClock>;

/// One that an event loop can wait on.
template <class Clock>
concept TimerClock = OwnClock<ClockOf<Clock>> || ChronoClock<ClockOf<Clock>>;

/// What the library may do with its own clocks, and users may not.
struct ClockAccess {
  /// The simulated time behind a clock, or null.
  template <class C>
  static Timeline* timeline(C& clock) noexcept {
    if constexpr (std::derived_from<C, ManualClock>) {
      return static_cast<const ManualClock&>(clock).timeline();
    } else if constexpr (OwnClock<C>) {
      return clock.source_->timeline();
    } else {
      return nullptr;
    }
  }

  /// Blocks until the alarm or the signal. It may return early.
  template <class C>
  static void sleep(C& clock, Alarm alarm, ThreadSignal& signal) {
    if constexpr (std::derived_from<C, ManualClock>) {
      timeline(clock)->sleep(alarm, signal);
    } else if constexpr (OwnClock<C>) {
      clock.source_->sleep(alarm, signal);
    } else if constexpr (SleepingClock<C>) {
      if (alarm.earliest() == forever) return signal.wait();
      using Point = TimePointOf<C>;
      const Point time{std::chrono::ceil<typename Point::duration>(std::chrono::nanoseconds{alarm.earliest()})};
      clock.sleepUntil(time, tokenOf<C>(signal));
    } else if constexpr (ChronoClock<C>) {
      const Nanos span = until(toTime(clock.now()), alarm.own);
      if (span <= timerSlack) return std::this_thread::yield();
      // A clock that can be set may step forward while we sleep.
      signal.wait(C::is_steady ? span - timerSlack : least(span - timerSlack, 1'000'000'000));
    } else {
      fail("this clock cannot be waited on; give it a sleepUntil(time, stopToken)");
    }
  }

 private:
  /// Linux lets a sleep run this much over. We ask for that much less, and yield through whatever is left.
  static constexpr Nanos timerSlack = 50'000;

  template <class C>
  static auto tokenOf(std::derived_from<Signal> auto& signal) {
    return signal.token();
  }
};

/// A limiter's clock, whatever its type. The clock must outlive it.
class ClockRef {
 public:
  template <class C>
  explicit ClockRef(const ClockHolder<C>& holder) noexcept
      : holder_{&holder},
        now_{[](const void* held) { return static_cast<const ClockHolder<C>*>(held)->now(); }},
        sleep_{[](const void* held, Alarm alarm, ThreadSignal& signal) {
          ClockAccess::sleep(static_cast<const ClockHolder<C>*>(held)->get(), alarm, signal);
        }},
        timeline_{ClockAccess::timeline(holder.get())} {}

  [[nodiscard]] Time now() const { return now_(holder_); }
  void sleep(Alarm alarm, ThreadSignal& signal) const { sleep_(holder_, alarm, signal); }
  /// Null on a real clock.
  [[nodiscard]] Timeline* timeline() const noexcept { return timeline_; }

 private:
  const void* holder_;
  Time (*now_)(const void*);
  void (*sleep_)(const void*, Alarm, ThreadSignal&);
  Timeline* timeline_;
};

}  // namespace detail
}  // namespace ratekit
