#pragma once

#include <chrono>
#include <utility>

#include <ratekit/detail/front/basic_limiter.hpp>
#include <ratekit/policy.hpp>

namespace ratekit {

/// One limit whose algorithm is chosen at run time. Every call takes a short lock.
template <ClockLike Clock = std::chrono::steady_clock, detail::Threading Threading = detail::DefaultThreading>
class PolicyLimiter : public detail::BasicLimiter<detail::AnyAlgorithm, Clock, Threading> {
 public:
  explicit PolicyLimiter(const Policy& policy) : PolicyLimiter{policy, Clock()} {}
  PolicyLimiter(const Policy& policy, Clock clock)
      : PolicyLimiter::BasicLimiter{detail::PolicyAccess::settings(policy), std::move(clock)} {
    detail::settingsFor(policy, this->clock());
  }

  [[nodiscard]] Policy policy() const { return detail::PolicyAccess::policy(this->settings()); }

  /// Changes the policy, even to another algorithm, while in use. What is used stays used.
  void reconfigure(const Policy& policy) {
    this->changeSettings([&next = detail::settingsFor(policy, this->clock())](const auto& /*old*/) { return next; });
  }
};

}  // namespace ratekit
