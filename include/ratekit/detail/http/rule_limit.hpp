#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <ratekit/clock/any_clock.hpp>
#include <ratekit/detail/http/ban_count.hpp>
#include <ratekit/detail/http/limiter_arg.hpp>
#include <ratekit/detail/http/own_stores.hpp>

namespace ratekit::http::detail {

/// Where a rule keeps its counts: in the limiter that it was given, or for a bare `Policy` or `InFlight` in one of its
/// own, which it hands on to the next rule of its name.
class RuleLimit {
 public:
  /// `rule` must outlive it. Changes nothing in `before`, until `takeOver`. With `hasTickets`, its charges may be
  /// settled after a reload.
  RATEKIT_DETAIL_COLD RuleLimit(const Rule& rule, const std::optional<AnyClock>& clock, bool hasTickets,
                                const RuleLimit* before)
      : given_{rule.limiter}, store_{given_.store}, gate_{given_.gate} {
    const LimiterArg& given = given_;
    if (given.inFlight) {
      const bool isHandedOn = before != nullptr && before->given_.inFlight;
      gate_ = isHandedOn ? before->gate_ : given.inFlight->makeGate(given.inFlight->limit);
    } else if (given.policy && !given.store) {
      own_ = before != nullptr && before->own_ ? before->own_ : OwnStores{*given.policy, clock};
      store_ = own_->storeFor(*given.policy);
      store_->validate(*given.policy);
      bringsPolicy_ = hasTickets;
    }
    if (rule.ban) {
      const bool isInSamePlace = before != nullptr && before->given_.store == given.store;
      banCount_.emplace(rule, clock, isInSamePlace ? before->banCount() : nullptr);
    }
  }

  /// Gives the limiter that was handed on this rule's limit. What is used stays used.
  void takeOver() const {
    if (given_.inFlight) given_.inFlight->setLimit(*gate_, given_.inFlight->limit);
    if (own_ && given_.policy) own_->adopt(*given_.policy);
  }

  /// Null unless the rule limits work in flight. Then it has no store.
  [[nodiscard]] const PermitGate* gate() const noexcept { return gate_.get(); }

  [[nodiscard]] const std::shared_ptr<Store>& storeFor(const Policy* plan) const noexcept {
    return plan != nullptr && own_ ? own_->storeFor(*plan) : store_;
  }

  /// The plan, or else the rule's own policy if it has one.
  [[nodiscard]] const Policy* policyUnder(const Policy* plan) const noexcept {
    return plan != nullptr || !given_.policy ? plan : &*given_.policy;
  }

  /// The policy that a call brings to the store, if any.
  [[nodiscard]] const Policy* callPolicy(const Policy* plan) const noexcept {
    return bringsPolicy_ ? policyUnder(plan) : plan;
  }

  /// Null unless the rule has a ban.
  [[nodiscard]] const BanCount* banCount() const noexcept { return banCount_ ? &*banCount_ : nullptr; }

  /// Applies a block, an unblock or a reset, and returns whether the store confirmed it. The last two also clear the
  /// refusals that count towards a ban.
  [[nodiscard]] bool change(const Operation& operation) const {
    // The count first: once the key is free, its refusals count again.
    const bool isCleared = !banCount_ || operation.verb == Verb::Block ||
                           applyOne(banCount_->operation(operation.key, Verb::Reset)).isConfirmed;
    const bool isConfirmed = applyOne(operation).isConfirmed;
    if (isConfirmed) shareBlock(operation);
    return isConfirmed && isCleared;
  }

  /// Makes what an operation did to a key's block hold under every plan.
  void shareBlock(const Operation& applied) const {
    if (own_) own_->shareBlock(applied, applied.policy != nullptr ? *applied.policy : *given_.policy);
  }

  /// Where there is no plan.
  [[nodiscard]] Policy policyOf(std::string_view key) const {
    return given_.policy ? *given_.policy : given_.policyOfKey(key);
  }

  [[nodiscard]] StoreCounts counts() const {
    StoreCounts counts;
    if (own_) {
      own_->addCounts(counts);
    } else if (store_) {
      store_->addCounts(counts);
    }
    return counts;
  }

 private:
  const LimiterArg& given_;
  std::shared_ptr<Store> store_;
  std::shared_ptr<PermitGate> gate_;

  bool bringsPolicy_ = true;  // a store of its own has the policy already, until the next reload
  std::optional<OwnStores> own_;
  std::optional<BanCount> banCount_;
};

}  // namespace ratekit::http::detail
