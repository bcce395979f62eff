#pragma once

#include <chrono>
#include <cstdint>

#include <ratekit/detail/vocabulary/units.hpp>

namespace ratekit::redis::detail {

using namespace ratekit::detail;

using Micros = std::int64_t;

constexpr Micros floorMicros(Nanos nanos) noexcept { return nanos / 1000 - (nanos % 1000 < 0 ? 1 : 0); }
constexpr Micros ceilMicros(Nanos nanos) noexcept { return nanos / 1000 + (nanos % 1000 > 0 ? 1 : 0); }
constexpr Time fromMicros(Micros micros) noexcept { return toNanos(std::chrono::microseconds{micros}); }

}  // namespace ratekit::redis::detail
