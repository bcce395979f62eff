#pragma once

#include <ratekit/detail/algorithm/algorithm.hpp>

namespace ratekit::detail {

/// Admits everything, and is always at rest.
struct UnlimitedAlgorithm : WholeCounts {
  struct Settings {};
  struct State {
    Time time = 0;
  };

  static constexpr PolicyNumbers numbers{unlimited, 0, 1};
  static constexpr Settings settingsOf(const PolicyNumbers& /*numbers*/) noexcept { return {}; }
  static constexpr Wide pack(State /*state*/) noexcept { return {}; }
  static constexpr State unpack(Time time, Wide /*packed*/) noexcept { return {time}; }

  static constexpr Count limit(Settings /*settings*/) noexcept { return unlimited; }
  static constexpr Count used(const auto&... /*any*/) noexcept { return 0; }
  static constexpr bool fits(const auto&... /*any*/) noexcept { return true; }
  static constexpr Nanos untilUsed(const auto&... /*any*/) noexcept { return 0; }
  static constexpr Nanos untilRestWith(const auto&... /*any*/) noexcept { return 0; }
  static constexpr Nanos recovery(const auto&... /*any*/) noexcept { return 0; }
  static constexpr void take(const auto&... /*any*/) noexcept {}
  static constexpr void giveBack(const auto&... /*any*/) noexcept {}
  static constexpr void convert(const auto&... /*any*/) noexcept {}
};

}  // namespace ratekit::detail
