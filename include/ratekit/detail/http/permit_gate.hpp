#pragma once

#include <functional>
#include <string_view>

#include <ratekit/detail/permits/permit_verbs.hpp>

namespace ratekit::http::detail {

using namespace ratekit::detail;

template <class L>
concept PermitLimiter = requires(const L& limiter) {
  { limiter.tryAcquire(std::string_view{}, 1) } -> std::same_as<Permit>;
}
|| requires(const L& limiter) {
  { limiter.tryAcquire(1) } -> std::same_as<Permit>;
};

/// Any limit on work in flight, as a rule uses it. It shares the limiter's state, so the limiter may be moved.
struct PermitGate {
  std::function<Permit(std::string_view key, Count n)> tryAcquire;
  std::function<Count(std::string_view key)> limit;
  std::function<Count(std::string_view key)> inFlight;

  template <PermitLimiter L>
  static PermitGate of(const L& limiter) {
    const auto semaphore = SemaphoreAccess::of(limiter);
    return {[semaphore]([[maybe_unused]] std::string_view key, Count n) {
              if constexpr (requires { semaphore->tryAcquire(key, n); }) {
                return semaphore->tryAcquire(key, n);
              } else {
                return semaphore->tryAcquire(n);
              }
            },
            [semaphore]([[maybe_unused]] std::string_view key) {
              if constexpr (requires { semaphore->limit(key); }) {
                return semaphore->limit(key);
              } else {
                return semaphore->limit();
              }
            },
            [semaphore]([[maybe_unused]] std::string_view key) {
              if constexpr (requires { semaphore->inFlight(key); }) {
                return semaphore->inFlight(key);
              } else {
                return semaphore->inFlight();
              }
            }};
  }
};

}  // namespace ratekit::http::detail
