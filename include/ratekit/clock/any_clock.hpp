#pragma once

#include <chrono>
#include <concepts>
#include <memory>
#include <utility>

#include <ratekit/clock/clock.hpp>

#ifndef RATEKIT_NO_THREADS
#include <ratekit/clock/sleep.hpp>
#endif

namespace ratekit {

/// Holds any clock, so that a class which is no template can run on real or on simulated time.
class AnyClock {
 public:
  using duration = std::chrono::nanoseconds;
  using time_point = detail::SteadyTime;

  AnyClock() : AnyClock{std::chrono::steady_clock{}} {}

  template <class Clock>
  requires(!std::same_as<Clock, AnyClock> && ClockLike<Clock>)
      AnyClock(Clock clock)  // NOLINT(google-explicit-constructor)
      : source_{std::make_shared<Holder<Clock>>(std::move(clock))} {}

  // There is no move, so no clock is ever left without a time.
  AnyClock(const AnyClock&) = default;
  AnyClock& operator=(const AnyClock&) = default;
  ~AnyClock() = default;

  /// Counts from the epoch of the clock it holds.
  [[nodiscard]] time_point now() const { return time_point{duration{source_->now()}}; }

  /// For the library's own use.
  [[nodiscard]] bool countsFrom1970(detail::ClockQuestion /*tag*/) const noexcept { return source_->countsFrom1970; }
  [[nodiscard]] const void* identity(detail::ClockQuestion /*tag*/) const noexcept { return source_->identity; }

 private:
  struct Source {
    bool countsFrom1970 = false;
    const void* identity = nullptr;

    virtual ~Source() = default;
    [[nodiscard]] virtual detail::Time now() const = 0;
#ifndef RATEKIT_NO_THREADS
    virtual void sleep(detail::Alarm alarm, detail::ThreadSignal& signal) const = 0;
    [[nodiscard]] virtual detail::Timeline* timeline() const = 0;
#endif
  };

  template <class Clock>
  struct Holder final : Source {
    explicit Holder(Clock held) : clock{std::move(held)} {
      countsFrom1970 = detail::countsFrom1970(clock.get());
      identity = detail::identityOf(clock.get());
    }
    [[nodiscard]] detail::Time now() const override { return clock.now(); }
#ifndef RATEKIT_NO_THREADS
    void sleep(detail::Alarm alarm, detail::ThreadSignal& signal) const override {
      detail::ClockAccess::sleep(clock.get(), alarm, signal);
    }
    [[nodiscard]] detail::Timeline* timeline() const override { return detail::ClockAccess::timeline(clock.get()); }
#endif

    detail::ClockHolder<Clock> clock;
  };

#ifndef RATEKIT_NO_THREADS
  friend detail::ClockAccess;
#endif

  std::shared_ptr<const Source> source_;
};

}  // namespace ratekit
