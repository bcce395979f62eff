#pragma once

#include <chrono>
#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <ratekit/clock/any_clock.hpp>
#include <ratekit/http/request.hpp>
#include <ratekit/keyed_limiter.hpp>

namespace ratekit::http::detail {

/// A limiter whose calls bring their policy, as those of a `redis::Limiter` do.
template <class L>
concept BringsPolicy = requires(const L& limiter) {
  { limiter.policy() } -> std::same_as<const Policy&>;
  { LimiterAccess::store(limiter) } -> std::convertible_to<std::shared_ptr<Store>>;
};

/// What a rule's `limiter` may be.
struct LimiterArg {
  // NOLINTBEGIN(google-explicit-constructor)
  LimiterArg(const Policy& bare) : policy{bare} {}

  template <class Clock>
  LimiterArg(KeyedLimiter<std::string, Clock>& limiter)
      : store{LimiterAccess::store(limiter)},
        policyOfKey{[keyed = LimiterAccess::store(limiter).get()](std::string_view key) {
          return PolicyAccess::policy(keyed->policyOf(key));
        }} {}

  template <BringsPolicy L>
  LimiterArg(const L& limiter) : store{LimiterAccess::store(limiter)}, policy{limiter.policy()} {}
  // NOLINTEND(google-explicit-constructor)

  /// A bare policy gets a limiter of its own. Without a clock, aligned windows follow UTC, as they do in Redis, and so
  /// does a rule whose plans may have such windows.
  [[nodiscard]] LimiterArg withStore(const std::optional<AnyClock>& clock, bool hasPlans) const {
    if (store || !policy) return *this;
    const AnyClock real =
        hasPlans || isAligned(policy->algorithm()) ? AnyClock{std::chrono::system_clock{}} : AnyClock{};
    KeyedLimiter<std::string, AnyClock> limiter{*policy, clock.value_or(real)};
    return limiter;
  }

  std::shared_ptr<Store> store;
  std::optional<Policy> policy;                         // that comes with each call
  std::function<Policy(std::string_view)> policyOfKey;  // where none does
};

}  // namespace ratekit::http::detail
