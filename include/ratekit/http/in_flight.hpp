#pragma once

#include <cstdint>

#include <ratekit/detail/vocabulary/units.hpp>

namespace ratekit::http {

/// A rule's `limiter` that allows each key so many requests at once: `.limiter = InFlight{4}`.
struct InFlight {
  constexpr explicit InFlight(ratekit::detail::CountArg count) noexcept : limit{count.value} {}
  std::int64_t limit;
};

}  // namespace ratekit::http
