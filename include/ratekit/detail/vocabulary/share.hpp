#pragma once

#include <ratekit/detail/vocabulary/wide.hpp>

namespace ratekit::detail {

/// A part of a limit, compared exactly.
struct Share {
  Count part;
  Count whole;

  friend constexpr bool operator<(Share a, Share b) noexcept {
    return product(a.part, most(b.whole, 1)) < product(b.part, most(a.whole, 1));
  }
};

}  // namespace ratekit::detail
