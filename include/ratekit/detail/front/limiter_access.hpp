#pragma once

namespace ratekit::detail {

/// Gives the waits, `decideAll` and `asyncWait` the handle of one limit.
struct LimiterAccess {
  template <class L, class... Key>
  static auto handle(L& limiter, const Key&... key) -> decltype(limiter.handle(key...)) {
    return limiter.handle(key...);
  }
};

}  // namespace ratekit::detail
