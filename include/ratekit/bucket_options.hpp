#pragma once

#include <cstdint>

#include <ratekit/detail/vocabulary/units.hpp>

namespace ratekit {

/// How many tokens a `TokenBucket` starts with, from 0 to its capacity.
struct InitialTokens {
  constexpr explicit InitialTokens(detail::CountArg count) noexcept : value{count.value} {}
  std::int64_t value;
};

/// The level, from 0 to its capacity, up to which a `LeakyBucket` admits without delay.
struct DelayAfter {
  constexpr explicit DelayAfter(detail::CountArg count) noexcept : value{count.value} {}
  std::int64_t value;
};

}  // namespace ratekit
