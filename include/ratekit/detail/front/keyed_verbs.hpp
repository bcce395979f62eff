#pragma once

#include <cstdint>

#include <ratekit/detail/front/limiter_access.hpp>
#include <ratekit/detail/wait/waiter.hpp>

namespace ratekit::detail {

/// The waiting verbs, key first, of the limiter `Self`. They mean what those of a single limiter do.
template <class Self, class Key, class Clock>
class KeyedWaits {
 public:
  void wait(Key key, CountArg n = 1) requires WaitableClock<Clock> { blockOn(limit(key), {n.value}).valueOrThrow(); }

  [[nodiscard]] bool waitFor(Key key, DurationArg timeout, CountArg n = 1) requires WaitableClock<Clock> {
    return blockOn(limit(key), {n.value, timeout.timeout(), true}).admitted();
  }

  std::int64_t waitUpTo(Key key, CountArg n) requires WaitableClock<Clock> {
    return blockOn(limit(key), {.n = n.value, .upTo = true}).valueOrThrow();
  }

#if RATEKIT_HAS_STOP_TOKEN
  [[nodiscard]] bool wait(Key key, const std::stop_token& stop, CountArg n = 1) requires WaitableClock<Clock> {
    return blockOn(limit(key), {n.value, forever, true}, stop).admitted();
  }
#endif

 private:
  auto limit(Key key) { return LimiterAccess::handle(static_cast<Self&>(*this), key); }
};

}  // namespace ratekit::detail
