#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include <ratekit/detail/front/basic_limiter.hpp>
#include <ratekit/detail/front/keyed_verbs.hpp>
#include <ratekit/detail/store/memory/keyed_store.hpp>
#include <ratekit/policy.hpp>

namespace ratekit {

/// One limit for each key: a user, an API key, an endpoint. It decides exactly as one single limiter per key would, and
/// has the same verbs, key first. Keys at rest are forgotten as it is used. Thread-safe and move-only.
template <KeyLike Key = std::string, ClockLike Clock = std::chrono::steady_clock>
class KeyedLimiter : public detail::KeyedWaits<KeyedLimiter<Key, Clock>, detail::KeyView<Key>, Clock> {
  using View = detail::KeyView<Key>;
  using Store = detail::KeyedStore<Key, Clock>;
  using Meter = detail::AnyMeter;

 public:
  explicit KeyedLimiter(const Policy& policy) : KeyedLimiter{policy, Clock(), KeyedOptions{}} {}
  KeyedLimiter(const Policy& policy, KeyedOptions options) : KeyedLimiter{policy, Clock(), options} {}
  KeyedLimiter(const Policy& policy, Clock clock, KeyedOptions options) requires ClockLike<Clock>
      : store_{std::make_unique<Store>(detail::PolicyAccess::settings(policy), std::move(clock), options)} {}

  // A template, so that braces after the policy always mean options.
  template <std::convertible_to<Clock> Source>
  KeyedLimiter(const Policy& policy, Source clock) : KeyedLimiter{policy, Clock(std::move(clock)), KeyedOptions{}} {}

  bool consume(View key, detail::CountArg n = 1) {
    return answer(key, [n](Meter& meter) RATEKIT_DETAIL_INLINE { return meter.consume(n.value); });
  }

  Decision decide(View key, detail::CountArg n = 1) {
    return store_->apply(
        key, [n](Meter& meter) { return meter.decide(n.value); }, [](const Decision& refusal) { return refusal; });
  }

  [[nodiscard]] Decision peek(View key, detail::CountArg n = 1) const { return store_->peek(key, n.value); }

  std::int64_t consumeUpTo(View key, detail::CountArg n = 1) {
    return answer(key, [n](Meter& meter) { return meter.consumeUpTo(n.value); });
  }

  /// False, with nothing charged, if the key is invalid or finds no room.
  bool charge(View key, detail::CountArg n = 1) {
    return change(key, [n = detail::checkedAmount("charge", n)](Meter& meter) { meter.charge(n); });
  }

  void refund(View key, detail::CountArg n = 1) { giveBack(key, n, detail::forever); }
  void refund(View key, detail::CountArg n, detail::TimePointOf<Clock> takenAt) {
    giveBack(key, n, detail::toTime(takenAt));
  }

  /// False, with nothing blocked, if the key is invalid or finds no room.
  bool blockFor(View key, detail::DurationArg span) {
    return change(key, [span](Meter& meter) { meter.blockFor(span.value); });
  }

  /// Puts a key at rest and lifts its block. Its own policy stays.
  void reset(View key) {
    change(key, [](Meter& meter) { meter.reset(); });
  }

  [[nodiscard]] std::int64_t available(View key) const {
    const Decision one = peek(key);
    return one.allowed && one.limit != detail::unlimited ? one.remaining + 1 : one.remaining;
  }
  [[nodiscard]] std::int64_t capacity(View key) const { return policy(key).capacity(); }

  /// The policy of keys that have none of their own.
  [[nodiscard]] Policy policy() const { return detail::PolicyAccess::policy(store_->policy()); }
  [[nodiscard]] Policy policy(View key) const { return detail::PolicyAccess::policy(store_->policyOf(key)); }

  /// Gives one key its own policy, which is never forgotten or evicted. What is used stays used.
  void setPolicy(View key, const Policy& policy) {
    if (!detail::isValidKey<Key>(key)) detail::fail("setPolicy was given a key of over 1024 bytes");
    store_->setPolicy(key, detail::PolicyAccess::settings(policy));
  }

  void clearPolicy(View key) {
    if (detail::isValidKey<Key>(key)) store_->setPolicy(key, std::nullopt);
  }

  /// Changes the policy of all keys that have none of their own. It visits every key held.
  void reconfigure(const Policy& policy) { store_->reconfigure(detail::PolicyAccess::settings(policy)); }

  /// Forgets all keys at rest now, which otherwise happens bit by bit.
  void sweep() { store_->keys.sweepAll(store_->clock.now()); }

  /// How many keys are held.
  [[nodiscard]] std::size_t size() const noexcept { return store_->keys.size(); }

  /// How many keys were forgotten while still in use, to make room.
  [[nodiscard]] std::uint64_t evictions() const noexcept { return store_->keys.evictions(); }

  [[nodiscard]] detail::ClockOf<Clock>& clock() noexcept { return store_->clock.get(); }
  [[nodiscard]] const detail::ClockOf<Clock>& clock() const noexcept { return store_->clock.get(); }

 private:
  friend detail::LimiterAccess;

  typename Store::Handle handle(View key) { return {*store_, key}; }

  /// A key that is invalid or finds no room gets false, or 0.
  template <class Verb>
  auto answer(View key, Verb verb) {
    return store_->apply(key, verb, [](const Decision& /*refusal*/) { return std::invoke_result_t<Verb, Meter&>{}; });
  }

  template <class Verb>
  bool change(View key, Verb verb) {
    return answer(key, [verb](Meter& meter) {
      verb(meter);
      return true;
    });
  }

  void giveBack(View key, detail::CountArg n, detail::Time takenAt) {
    change(key, [takenAt, n = detail::checkedAmount("refund", n)](Meter& meter) { meter.refund(n, takenAt); });
  }

  std::unique_ptr<Store> store_;
};

template <ClockLike Clock>
KeyedLimiter(const Policy&, Clock) -> KeyedLimiter<std::string, Clock>;

}  // namespace ratekit
