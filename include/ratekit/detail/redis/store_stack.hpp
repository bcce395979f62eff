#pragma once

#include <forward_list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include <ratekit/detail/keyed/keyed_store.hpp>
#include <ratekit/detail/redis/fallback.hpp>
#include <ratekit/detail/redis/prepayment.hpp>
#include <ratekit/detail/redis/redis_store.hpp>
#include <ratekit/detail/redis/remembered_refusals.hpp>

namespace ratekit::redis::detail {

/// A store as the limiters with one own policy see it.
class WithOwnPolicy final : public StoreWrapper {
 public:
  WithOwnPolicy(Store& inner, const Policy& own) noexcept : StoreWrapper{inner}, own_{own} {}

  [[nodiscard]] const Policy* ownPolicy() const noexcept override { return &own_; }
  void answerEarly(Operation& operation) override { inner().answerEarly(operation); }
  void amend(Operation& operation) override { inner().amend(operation); }

 private:
  Policy own_;
};

/// What a limiter shares with its copies: Redis, inside the wrappers that its options ask for.
class StoreStack {
 public:
  StoreStack(Transport& transport, const Policy& policy, const std::optional<AnyClock>& clock, Options options)
      : redis{transport, clock, std::move(options)}, refusals_{redis, redis.options.rememberRefusals} {
    const OnFailure mode = redis.options.onFailure.value;
    if (mode == OnFailure::Local) {
      // In place of the server's clock, one with the same windows and calendar.
      local_ = std::make_shared<KeyedStore<std::string, AnyClock>>(
          PolicyAccess::settings(policy), clock.value_or(std::chrono::system_clock{}), KeyedOptions{});
    }
    if (const Count batch = checkedCount("prepay", redis.options.prepay); batch > 1) {
      outermost_ = &prepayment_.emplace(*outermost_, batch, checkedPeriod("prepayFor", redis.options.prepayFor));
    }
    if (mode != OnFailure::Closed) outermost_ = &fallback_.emplace(*outermost_, local_.get(), !clock);
    if (redis.options.name == "default") watchForAccidentalSharing(transport, policy);
  }

  /// The store of a limiter whose own policy is `own`. It lasts as long as the stack, so that a ticket can be settled
  /// after a reload. Thread-safe.
  [[nodiscard]] Store& storeFor(const Policy& own) {
    redis.validate(own);
    const std::lock_guard lock{mutex_};
    for (WithOwnPolicy& store : stores_) {
      if (PolicyAccess::settings(*store.ownPolicy()).sharesUsageWith(PolicyAccess::settings(own))) return store;
    }
    return stores_.emplace_front(*outermost_, own);
  }

  RedisStore redis;

 private:
  /// Two limiters whose authors left out the name would share one count without knowing it.
  void watchForAccidentalSharing(Transport& transport, const Policy& policy) {
    unnamed_ = std::make_shared<UnnamedLimiter>(
        UnnamedLimiter{keyName("", policy, "", redis.options.colocate), policy.toString()});
    const std::optional<std::string> other = TransportAccess::unnamed(transport).add(unnamed_);
    if (!other) return;
    redis.complain("the limiters of " + *other + " and " + policy.toString() +
                   " both have the default name, and so share one count for each key; give each a name of its own");
  }

  RememberedRefusals refusals_;
  std::shared_ptr<KeyedStore<std::string, AnyClock>> local_;
  std::optional<Prepayment> prepayment_;
  std::optional<Fallback> fallback_;
  Store* outermost_ = &refusals_;
  std::shared_ptr<UnnamedLimiter> unnamed_;
  std::mutex mutex_;
  std::forward_list<WithOwnPolicy> stores_;
};

}  // namespace ratekit::redis::detail
