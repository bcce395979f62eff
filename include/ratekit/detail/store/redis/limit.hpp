#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <ratekit/detail/store/redis/redis_store.hpp>

namespace ratekit::redis::detail {

class RedisWait;

/// One key's limit for the length of one verb.
struct Limit {
  using Waiter = RedisWait;

  Store& store;
  const Policy& policy;
  std::string_view prefix;
  std::string_view key;

  [[nodiscard]] bool isValid() const noexcept { return key.size() <= maxKeyBytes; }
  [[nodiscard]] bool isUnlimited() const noexcept { return policy.algorithm() == AlgorithmKind::Unlimited; }
  [[nodiscard]] OnFailure onFailure() const noexcept { return store.options.onFailure.value; }
  [[nodiscard]] Decision decisionOf(Report& report, Count n) const {
    return report.decision(PolicyAccess::settings(policy), n);
  }

  [[nodiscard]] std::optional<Report> run(const Call& call) const {
    if (isUnlimited()) return Report{most(call.n, 0), 0, 0, longAgo, AnyState{0}};
    std::string name{prefix};
    appendPercentEncoded(name, key, "{}");
    return store.run(policy, name, call);
  }

  /// The fallback under `Local`, set to this call's policy.
  [[nodiscard]] KeyedLimiter<std::string, AnyClock>& local() const {
    if (store.local.policy(key) != policy) {
      store.local.policy() == policy ? store.local.clearPolicy(key) : store.local.setPolicy(key, policy);
    }
    return store.local;
  }

  /// `decide`, or without `takes`, `peek`.
  [[nodiscard]] Decision answer(Count n, bool takes) const {
    if (!isValid()) return {false, Reason::Invalid, policy.capacity(), 0, never};
    const auto ask = [&] {
      std::optional<Report> report = run({takes ? "decide" : "peek", n});
      return report ? decisionOf(*report, n) : answerWithoutStore(n, takes);
    };
    return store.refusals && takes ? store.refusals->decide(key, policy, n, store.now(), ask) : ask();
  }

  /// A bad request is refused as such, whatever the failure mode.
  [[nodiscard]] Decision answerWithoutStore(Count n, bool takes) const {
    const Count limit = policy.capacity();
    if (n < 0 || n > limit) return {false, n < 0 ? Reason::Invalid : Reason::TooLarge, limit, 0, never};
    if (onFailure() == OnFailure::Local) {
      Decision decision = takes ? local().decide(key, n) : local().peek(key, n);
      decision.reason = Reason::StoreDown;
      return decision;
    }
    if (onFailure() == OnFailure::Open || n == 0) return {true, Reason::StoreDown, limit};
    return {false, Reason::StoreDown, limit, 0, std::chrono::seconds{1}};
  }

  /// The most that is granted without the store, where the fallback is not asked.
  [[nodiscard]] Count allowanceWithoutStore() const noexcept {
    return onFailure() == OnFailure::Open ? policy.capacity() : 0;
  }

  /// For the verbs that only write. Returns whether the store took the change; if not, `locally` gets it under `Local`.
  template <class Locally>
  bool change(const Call& call, Locally locally) const {
    if (!isValid()) return false;
    const bool stored = run(call).has_value();
    if (!stored && onFailure() == OnFailure::Local) locally(local());
    if (store.refusals) store.refusals->forget(key);
    return stored;
  }

  [[nodiscard]] std::shared_ptr<Line> line() const { return store.lines.of(key.substr(0, maxKeyBytes + 1)); }
  void wake() const { line()->wake(store.now(), Line::Change::Usage); }
};

}  // namespace ratekit::redis::detail
