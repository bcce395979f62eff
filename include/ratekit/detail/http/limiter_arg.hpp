#pragma once

#include <chrono>
#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <ratekit/clock/any_clock.hpp>
#include <ratekit/detail/http/permit_gate.hpp>
#include <ratekit/http/in_flight.hpp>
#include <ratekit/http/request.hpp>
#include <ratekit/keyed_concurrency_limiter.hpp>
#include <ratekit/keyed_limiter.hpp>
#include <ratekit/redis/options.hpp>

namespace ratekit::http::detail {

/// A limiter whose calls bring their policy: a `redis::Limiter`, or what `KeyedLimiter::with` returns.
template <class L>
concept BringsPolicy = requires(const L& limiter) {
  { limiter.policy() } -> std::same_as<const Policy&>;
  { LimiterAccess::store(limiter) } -> std::convertible_to<std::shared_ptr<Store>>;
};

/// A bare `InFlight`. It brings the code of its limiter along, so that a program without one does not compile that.
struct BareInFlight {
  Count limit;
  std::shared_ptr<PermitGate> (*makeGate)(Count limit);
  void (*setLimit)(PermitGate& made, Count limit);
};

std::optional<redis::OnFailure> onFailureOf(const auto& limiter) noexcept {
  if constexpr (requires { limiter.onFailure(); }) {
    return limiter.onFailure();
  } else {
    return std::nullopt;
  }
}

/// The clock of a keyed store, whatever its type.
struct StoreClock {
  static AnyClock of(const std::shared_ptr<Store>& store) { return StoreClock{store, store->clockOf({})}; }
  [[nodiscard]] SteadyTime now() const { return SteadyTime{std::chrono::nanoseconds{clock.now()}}; }

  std::shared_ptr<Store> owner;
  ClockRef clock;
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
        }},
        clockOf{&StoreClock::of} {}

  template <BringsPolicy L>
  LimiterArg(const L& limiter)
      : store{LimiterAccess::store(limiter)},
        policy{limiter.policy()},
        clockOf{&StoreClock::of},
        onFailure{onFailureOf(limiter)} {}

  template <class Semaphore = KeyedSemaphore<std::string>>
  LimiterArg(InFlight bare)
      : inFlight{
            {checkedCount("InFlight", bare.limit),
             [](Count limit) { return gateOf(std::make_shared<Semaphore>(limit, unlimited, unlimited, AnyClock{})); },
             [](PermitGate& made, Count limit) {
               static_cast<SemaphoreGate<Semaphore>&>(made).semaphore->setLimit(limit);
             }}} {}

  template <PermitLimiter L>
  LimiterArg(const L& limiter) : gate{gateOf(SemaphoreAccess::of(limiter))}, onFailure{onFailureOf(limiter)} {}
  // NOLINTEND(google-explicit-constructor)

  [[nodiscard]] bool limitsWorkInFlight() const noexcept { return inFlight || gate; }

  std::shared_ptr<Store> store;
  std::optional<Policy> policy;                         // that comes with each call; without a store, a bare one
  std::function<Policy(std::string_view)> policyOfKey;  // where none does
  AnyClock (*clockOf)(const std::shared_ptr<Store>&) = nullptr;  // of `store`
  std::optional<BareInFlight> inFlight;
  std::shared_ptr<PermitGate> gate;           // in place of a store
  std::optional<redis::OnFailure> onFailure;  // of a limiter in Redis
};

}  // namespace ratekit::http::detail
