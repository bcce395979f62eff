#pragma once

#include <ratekit/version.hpp>

namespace ratekit::detail {

/// What the library may ask of its own limiters, and users may not.
struct LimiterAccess {
  /// A take of nothing from one limit, to be filled in. It refers to `key`, and to the limiter's policy.
  template <class L, class... Key>
  static auto operation(L& limiter, const Key&... key) -> decltype(limiter.operation(key...)) {
    return limiter.operation(key...);
  }

  /// A keyed limiter's store, which lasts while someone holds it.
  template <class L>
  static auto store(L& limiter) -> decltype(limiter.sharedStore()) {
    return limiter.sharedStore();
  }
};

}  // namespace ratekit::detail
