#pragma once

#include <ratekit/detail/algorithm/window.hpp>

namespace ratekit::detail {

/// One count, which drops to 0 whenever a window ends.
template <class Windows>
struct CountPerWindow : Windows {
  using Settings = typename Windows::Settings;
  using Windows::left;
  using Windows::windowsBetween;

  struct State {
    Time time = 0;
    Count count = 0;
  };

  static constexpr Wide pack(const State& state) noexcept { return {static_cast<std::uint64_t>(state.count)}; }
  static constexpr State unpack(Time time, Wide packed) noexcept { return {time, static_cast<Count>(packed.low)}; }

  static constexpr Count used(const Settings& settings, const State& state, Time now) noexcept {
    return windowsBetween(settings, state.time, now) == 0 ? state.count : 0;
  }

  static constexpr bool fits(const Settings& settings, const State& state, Time now, Count n) noexcept {
    return used(settings, state, now) <= settings.limit - n;
  }

  static constexpr Nanos untilUsed(const Settings& settings, const State& state, Time now, Count n) noexcept {
    return used(settings, state, now) <= n ? 0 : left(settings, state.time, now);
  }

  static constexpr Nanos untilRestWith(const Settings& settings, const State& state, Time now, Count /*n*/) noexcept {
    return left(settings, state.time, now);
  }

  static constexpr Nanos recovery(const Settings& settings, Count /*n*/) noexcept { return Windows::longest(settings); }

  static constexpr bool hasPeriods(const Settings& /*settings*/) noexcept { return true; }

  static constexpr void take(const Settings& settings, State& state, Time now, Count n) noexcept {
    state = {now, used(settings, state, now) + n};
  }

  static constexpr void giveBack(const Settings& settings, State& state, Time now, Count n, Time takenAt) noexcept {
    const Count count = used(settings, state, now);
    state = {now, windowsBetween(settings, takenAt, now) == 0 ? most(count - n, 0) : count};
  }

  static constexpr void convert(const Settings& from, const Settings& /*to*/, State& state, Time now) noexcept {
    take(from, state, now, 0);
  }
};

using FixedWindowAlgorithm = CountPerWindow<Window>;

}  // namespace ratekit::detail
