#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <ratekit/detail/http/permit_gate.hpp>
#include <ratekit/http/in_flight.hpp>
#include <ratekit/http/request.hpp>
#include <ratekit/keyed_limiter.hpp>

namespace ratekit::http::detail {

/// A limiter whose calls bring their policy: a `redis::Limiter`, or what `KeyedLimiter::with` returns.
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

  LimiterArg(InFlight bare) : inFlight{checkedCount("InFlight", bare.limit)} {}

  template <PermitLimiter L>
  LimiterArg(const L& limiter) : gate{PermitGate::of(limiter)} {}
  // NOLINTEND(google-explicit-constructor)

  [[nodiscard]] bool limitsWorkInFlight() const noexcept { return inFlight || gate; }

  std::shared_ptr<Store> store;
  std::optional<Policy> policy;                         // that comes with each call; without a store, a bare one
  std::function<Policy(std::string_view)> policyOfKey;  // where none does
  std::optional<Count> inFlight;
  std::optional<PermitGate> gate;  // in place of a store
};

}  // namespace ratekit::http::detail
