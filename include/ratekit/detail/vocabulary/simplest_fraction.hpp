#pragma once

#include <cstdint>
#include <optional>

#include <ratekit/detail/vocabulary/units.hpp>

namespace ratekit::detail {

struct Ratio {
  std::int64_t above;
  std::int64_t below;
};

/// The simplest fraction within one part in 10^9 of a positive `value`, if its parts stay within the bounds.
constexpr std::optional<Ratio> simplestFraction(double value, std::int64_t maxAbove, std::int64_t maxBelow) noexcept {
  // Both ends of the interval are expanded as continued fractions until a whole number fits between them.
  double low = value * (1 - 1e-9);
  double high = value * (1 + 1e-9);
  Ratio older{0, 1};
  Ratio newer{1, 0};
  while (high < 0x1p62) {
    const auto nearest = static_cast<std::int64_t>((low + high + 1) / 2);
    const bool fits = low <= static_cast<double>(nearest) && static_cast<double>(nearest) <= high;
    const std::int64_t term = fits ? nearest : static_cast<std::int64_t>(low);
    if (newer.above > 0 && term > (maxAbove - older.above) / newer.above) break;
    if (newer.below > 0 && term > (maxBelow - older.below) / newer.below) break;
    older = std::exchange(newer, {term * newer.above + older.above, term * newer.below + older.below});
    if (fits) return newer;
    high = 1 / (std::exchange(low, 1 / (high - static_cast<double>(term))) - static_cast<double>(term));
  }
  return std::nullopt;
}

}  // namespace ratekit::detail
