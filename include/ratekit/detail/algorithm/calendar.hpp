#pragma once

#include <chrono>
#include <cstdint>

#include <ratekit/calendar.hpp>
#include <ratekit/detail/algorithm/fixed_window.hpp>

namespace ratekit::detail {

/// Days, weeks, months or years from an anchor, by a clock that counts from 1970.
struct CalendarWindows : WholeCounts {
  struct Settings {
    Count limit;
    Nanos period;  // the unit's average length, which names it
    std::int64_t anchor;
  };

  static constexpr Nanos day = toNanos(std::chrono::days{1});
  static constexpr Nanos month = toNanos(std::chrono::months{1});

  static constexpr Settings settings(CountArg limit, Calendar calendar) {
    // The instant in seconds, and the offset in minutes, in one number.
    const std::int64_t anchor = calendar.start().time_since_epoch().count() * 4096 + calendar.offset().count() + 2048;
    return {checkedCount("limit", limit), calendar.averageLength().count(), anchor};
  }
  static constexpr std::chrono::sys_seconds startOf(std::int64_t anchor) noexcept {
    return std::chrono::sys_seconds{std::chrono::seconds{anchor >> 12}};
  }
  static constexpr std::chrono::minutes offsetOf(std::int64_t anchor) noexcept {
    return std::chrono::minutes{(anchor & 4095) - 2048};
  }

  static constexpr Settings settingsOf(const PolicyNumbers& numbers) noexcept {
    return {numbers.capacity, numbers.period, numbers.anchor};
  }
  static constexpr PolicyNumbers numbersOf(const Settings& settings) noexcept {
    return {settings.limit, settings.limit, settings.period, PolicyNumbers::noQueue, settings.anchor};
  }
  static constexpr Count limit(const Settings& settings) noexcept { return settings.limit; }
  static constexpr Nanos longest(const Settings& settings) noexcept {
    return settings.period < month ? settings.period : (settings.period / day + 1) * day;
  }

  /// What remains, from 1 ns to all, of the period that holds `time`.
  static constexpr Nanos left(const Settings& settings, Time time) noexcept {
    using namespace std::chrono;
    const auto second = floor<seconds>(sys_time<nanoseconds>{nanoseconds{time}});
    const Nanos fraction = (time % 1'000'000'000 + 1'000'000'000) % 1'000'000'000;
    return toNanos(endOf(settings, second) - second) - fraction;
  }

 private:
  RATEKIT_DETAIL_COLD static constexpr std::chrono::sys_seconds endOf(const Settings& settings,
                                                                      std::chrono::sys_seconds time) noexcept {
    using namespace std::chrono;
    const sys_seconds start = startOf(settings.anchor);
    if (settings.period < month) {
      const seconds length{settings.period / 1'000'000'000};
      return time + length - ((time - start) % length + length) % length;
    }
    // Each end is counted from the anchor, so that the 31st comes back after a short month.
    const minutes offset = offsetOf(settings.anchor);
    const sys_days firstDay = floor<days>(start + offset);
    const year_month_day first{firstDay};
    const year_month_day today{floor<days>(time + offset)};
    const bool isYearly = settings.period != month;
    const auto boundaryIn = [&](year_month in) {
      return sys_days{in / least(first.day(), (in / last).day())} + (start - firstDay);
    };
    const year_month current = today.year() / (isYearly ? first.month() : today.month());
    return boundaryIn(current) > time ? boundaryIn(current) : boundaryIn(current + months{isYearly ? 12 : 1});
  }
};

using CalendarAlgorithm = CountPerWindow<CalendarWindows>;

}  // namespace ratekit::detail
