#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <ratekit/clock/any_clock.hpp>
#include <ratekit/detail/front/http/limiter_arg.hpp>
#include <ratekit/keyed_concurrency_limiter.hpp>

namespace ratekit::http::detail {

/// Where a rule keeps its counts: in the limiter that it was given, or for a bare `Policy` or `InFlight` in one of its
/// own, which it hands on to the next rule of its name.
class RuleLimit {
 public:
  /// Changes nothing in `before`, until `takeOver`.
  RuleLimit(const LimiterArg& given, const std::optional<AnyClock>& clock, bool hasPlans, const RuleLimit* before)
      : given_{given}, store_{given.store}, gate_{given.gate} {
    if (given.inFlight) {
      ownPermits_ = before != nullptr && before->ownPermits_
                        ? before->ownPermits_
                        : std::make_shared<KeyedConcurrencyLimiter<>>(*given.inFlight);
      gate_ = PermitGate::of(*ownPermits_);
    } else if (given.policy && !given.store) {
      openOwnStores(*given.policy, clock, hasPlans, before);
    }
  }

  /// Gives the limiter that was handed on this rule's limit. What is used stays used.
  void takeOver() const {
    if (ownPermits_ && given_.inFlight) ownPermits_->setLimit(*given_.inFlight);
    if (own_ && given_.policy) own_->adopt(PolicyAccess::settings(*given_.policy));
  }

  /// Null unless the rule limits work in flight. Then it has no store.
  [[nodiscard]] const PermitGate* gate() const noexcept { return gate_ ? &*gate_ : nullptr; }

  [[nodiscard]] const std::shared_ptr<Store>& storeFor(const Policy* plan) const noexcept {
    return plan != nullptr && alignedPlans_ && isAligned(plan->algorithm()) ? alignedPlans_ : store_;
  }

  /// The policy that a call brings to the store, if any.
  [[nodiscard]] const Policy* callPolicy(const Policy* plan) const noexcept {
    return plan != nullptr || own_ || !given_.policy ? plan : &*given_.policy;
  }

  /// Where there is no plan.
  [[nodiscard]] Policy policyOf(std::string_view key) const {
    return given_.policy ? *given_.policy : given_.policyOfKey(key);
  }

  [[nodiscard]] StoreCounts counts() const {
    StoreCounts counts;
    for (Store* store : {store_.get(), alignedPlans_.get()}) {
      if (store != nullptr) store->unwrapped().addCounts(counts);
    }
    return counts;
  }

 private:
  using OwnStore = KeyedStore<std::string, AnyClock>;

  /// Without a clock, aligned windows follow UTC, as they do in Redis, and all else `steady_clock`.
  void openOwnStores(const Policy& policy, const std::optional<AnyClock>& clock, bool hasPlans,
                     const RuleLimit* before) {
    const AnySettings& settings = PolicyAccess::settings(policy);
    const auto open = [&](const AnyClock& real) {
      return std::make_shared<OwnStore>(settings, clock.value_or(real), KeyedOptions{});
    };
    if (before != nullptr && before->own_ && before->own_->policy().sharesUsageWith(settings)) {
      own_ = before->own_;
      alignedPlans_ = before->alignedPlans_;
    } else {
      own_ = open(isAligned(policy.algorithm()) ? AnyClock{std::chrono::system_clock{}} : AnyClock{});
      own_->validate(policy);
    }
    if (hasPlans && !alignedPlans_ && !clock && !isAligned(policy.algorithm())) {
      alignedPlans_ = open(std::chrono::system_clock{});
    }
    store_ = own_;
  }

  LimiterArg given_;
  std::shared_ptr<Store> store_;
  std::optional<PermitGate> gate_;

  std::shared_ptr<OwnStore> own_;
  std::shared_ptr<Store> alignedPlans_;  // where `own_` goes by `steady_clock`
  std::shared_ptr<KeyedConcurrencyLimiter<>> ownPermits_;
};

}  // namespace ratekit::http::detail
