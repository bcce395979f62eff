#pragma once

#include <cstddef>
#include <cstdint>

#include <ratekit/detail/algorithm/ring.hpp>
#include <ratekit/detail/algorithm/window.hpp>

namespace ratekit::detail {

/// One entry for each instant at which something was taken. Entries hold running totals, so any sum is a subtraction
/// and any question a binary search. Totals wrap around; only their differences matter.
struct SlidingLogAlgorithm : Window {
  struct Entry {
    Time time;
    std::uint64_t before;  // the total of all older entries
  };

  struct State {
    Time time = 0;
    std::uint64_t total = 0;
    Ring<Entry> entries{};
  };

  /// The sum of entry `i` and all newer ones.
  static Count since(const State& state, std::size_t i) noexcept {
    return i == state.entries.size() ? 0 : static_cast<Count>(state.total - state.entries[i].before);
  }

  /// The first index at which `reached` holds, or the size. Costs the logarithm of the answer, which is mostly 0 or 1.
  RATEKIT_DETAIL_INLINE static std::size_t search(const State& state,
                                                  std::predicate<std::size_t> auto reached) noexcept {
    if (state.entries.size() == 0 || reached(0)) return 0;
    if (state.entries.size() == 1 || reached(1)) return 1;
    std::size_t low = 2;
    std::size_t high = 2;
    while (high < state.entries.size() && !reached(high)) {
      low = high + 1;
      high = least(2 * high + 1, state.entries.size());
    }
    while (low < high) {
      const std::size_t middle = low + (high - low) / 2;
      reached(middle) ? high = middle : low = middle + 1;
    }
    return low;
  }

  /// How long entry `i` still counts.
  static Nanos lifeLeft(const Settings& settings, const State& state, Time now, std::size_t i) noexcept {
    const auto window = static_cast<std::uint64_t>(settings.window);
    return static_cast<Nanos>(window - least(elapsed(state.entries[i].time, now), window));
  }

  static std::size_t expired(const Settings& settings, const State& state, Time now) noexcept {
    return search(state, [&](std::size_t i) {
      return elapsed(state.entries[i].time, now) < static_cast<std::uint64_t>(settings.window);
    });
  }

  static Count used(const Settings& settings, const State& state, Time now) noexcept {
    return since(state, expired(settings, state, now));
  }

  RATEKIT_DETAIL_INLINE static bool fits(const Settings& settings, const State& state, Time now, Count n) noexcept {
    return since(state, 0) <= settings.limit - n || used(settings, state, now) <= settings.limit - n;
  }

  static Nanos untilUsed(const Settings& settings, const State& state, Time now, Count n) noexcept {
    const std::size_t mustGo =
        n == 0 ? state.entries.size() : search(state, [&](std::size_t i) { return since(state, i) <= n; });
    return mustGo == 0 ? 0 : lifeLeft(settings, state, now, mustGo - 1);
  }

  static Nanos untilRestWith(const Settings& settings, const State& /*state*/, Time /*now*/, Count /*n*/) noexcept {
    return settings.window;
  }

  static Nanos recovery(const Settings& settings, Count /*n*/) noexcept { return settings.window; }

  RATEKIT_DETAIL_INLINE static void take(const Settings& settings, State& state, Time now, Count n) {
    convert(settings, settings, state, now);
    const std::size_t size = state.entries.size();
    if (n > 0 && (size == 0 || state.entries[size - 1].time != now)) state.entries.pushBack({now, state.total});
    state.total += static_cast<std::uint64_t>(n);
  }

  RATEKIT_DETAIL_COLD static void giveBack(const Settings& settings, State& state, Time now, Count n,
                                           Time takenAt) noexcept {
    convert(settings, settings, state, now);
    Ring<Entry>& entries = state.entries;
    const std::size_t later = search(state, [&](std::size_t i) { return entries[i].time > takenAt; });
    const Count back = least(n, since(state, 0) - since(state, later));
    // Entries in [emptied, later) give all they have, and the one before them the rest.
    const std::size_t emptied =
        search(state, [&](std::size_t i) { return since(state, i) - since(state, later) <= back; });
    for (std::size_t i = later; i < entries.size(); ++i) {
      entries[i - (later - emptied)] = {entries[i].time, entries[i].before - static_cast<std::uint64_t>(back)};
    }
    entries.dropBack(later - emptied);
    state.total -= static_cast<std::uint64_t>(back);
  }

  static void convert(const Settings& from, const Settings& /*to*/, State& state, Time now) noexcept {
    state.entries.dropFront(expired(from, state, now));
    state.time = now;
  }
};

}  // namespace ratekit::detail
