#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <ratekit/detail/front/keyed_verbs.hpp>
#include <ratekit/detail/store/redis/limit.hpp>
#include <ratekit/detail/store/redis/redis_wait.hpp>

namespace ratekit::redis {

/// One limit for each key, shared by all processes that use the same Redis and `name`. Each verb is one atomic script
/// call, and means what it does on a `KeyedLimiter`. Thread-safe. Copies are the same limit.
///
/// When the store fails, a call returns within the timeout, does not throw, and follows `onFailure`.
class Limiter : public ratekit::detail::KeyedWaits<Limiter, std::string_view, AnyClock> {
  using CountArg = ratekit::detail::CountArg;

 public:
  /// Goes by the server's clock. `transport` must outlive the limiter.
  Limiter(Transport& transport, const Policy& policy, Options options)
      : Limiter{std::make_shared<detail::Store>(transport, policy, std::nullopt, std::move(options)), policy} {}

  /// Goes by `clock`, rounded down to a microsecond: for tests.
  Limiter(Transport& transport, const Policy& policy, const AnyClock& clock, Options options)
      : Limiter{std::make_shared<detail::Store>(transport, policy, clock, std::move(options)), policy} {}

  /// This limiter under another policy, cheap enough for every call: `api.with(plan).decide(customer)`.
  [[nodiscard]] Limiter with(const Policy& policy) const { return {store_, policy}; }

  bool consume(std::string_view key, CountArg n = 1) const { return decide(key, n).allowed; }
  Decision decide(std::string_view key, CountArg n = 1) const { return handle(key).answer(n.value, true); }
  [[nodiscard]] Decision peek(std::string_view key, CountArg n = 1) const { return handle(key).answer(n.value, false); }

  std::int64_t consumeUpTo(std::string_view key, CountArg n = 1) const {
    const detail::Limit limit = handle(key);
    if (!limit.isValid() || n.value <= 0) return 0;
    if (const auto report = limit.run({"upTo", n.value})) return report->taken;
    if (onFailure() == OnFailure::Local) return limit.local().consumeUpTo(key, n);
    return detail::least(n.value, limit.allowanceWithoutStore());
  }

  [[nodiscard]] std::int64_t available(std::string_view key) const {
    const Decision decision = peek(key, 0);
    const bool isKnown = decision.reason != Reason::StoreDown || onFailure() == OnFailure::Local;
    return isKnown ? decision.remaining : handle(key).allowanceWithoutStore();
  }

  // These four return false if the key is invalid, or Redis did not confirm the change.

  bool charge(std::string_view key, CountArg n = 1) const {
    const std::int64_t amount = detail::checkedAmount("charge", n);
    return handle(key).change({amount > 0 ? "charge" : "peek", amount}, [&](auto& local) { local.charge(key, n); });
  }

  bool refund(std::string_view key, CountArg n = 1) const { return giveBack(key, n, std::nullopt); }

  /// `takenAt` is by the limiter's clock, or where that is the server's, by any `std::chrono` clock.
  template <class Clock, class Duration>
  bool refund(std::string_view key, CountArg n, std::chrono::time_point<Clock, Duration> takenAt) const {
    detail::Time now = store_->now();
    if constexpr (detail::ChronoClock<Clock>) {
      if (store_->usesServerTime) now = detail::toTime(Clock::now());
    }
    return giveBack(key, n, detail::floorMicros(now) - detail::floorMicros(detail::toTime(takenAt)));
  }

  bool blockFor(std::string_view key, detail::DurationArg span) const {
    constexpr detail::Micros endless = 100'000'000'000'000'000;
    const detail::Micros length = span.value == detail::forever ? endless : detail::ceilMicros(span.value);
    return handle(key).change({length > 0 ? "block" : "peek", 0, length},
                              [&](auto& local) { local.blockFor(key, span); });
  }

  bool reset(std::string_view key) const {
    store_->local.reset(key);
    return ease(key, {"reset"}, [](auto& /*local*/) {});
  }

  [[nodiscard]] const Policy& policy(std::string_view /*key*/ = {}) const noexcept { return policy_; }
  [[nodiscard]] std::int64_t capacity(std::string_view /*key*/ = {}) const noexcept { return policy_.capacity(); }
  [[nodiscard]] OnFailure onFailure() const noexcept { return store_->options.onFailure.value; }

  /// The clock that waits and timeouts go by: the one supplied, or `steady_clock`.
  [[nodiscard]] const AnyClock& clock() const noexcept { return store_->clock; }

 private:
  friend ratekit::detail::LimiterAccess;

  Limiter(std::shared_ptr<detail::Store> store, const Policy& policy)
      : store_{std::move(store)}, policy_{policy}, prefix_{detail::keyPrefix(store_->options.name, policy)} {}

  [[nodiscard]] detail::Limit handle(std::string_view key) const { return {*store_, policy_, prefix_, key}; }

  template <class Locally>
  bool ease(std::string_view key, const detail::Call& call, Locally locally) const {
    const bool stored = handle(key).change(call, locally);
    handle(key).wake();
    return stored;
  }

  bool giveBack(std::string_view key, CountArg n, std::optional<detail::Micros> age) const {
    const std::int64_t amount = detail::checkedAmount("refund", n);
    return ease(key, {amount > 0 ? "refund" : "peek", amount, age}, [&](auto& local) {
      const detail::Time takenAt = detail::before(store_->now(), detail::fromMicros(detail::most(age.value_or(0), 0)));
      local.refund(key, n, AnyClock::time_point{std::chrono::nanoseconds{takenAt}});
    });
  }

  std::shared_ptr<detail::Store> store_;
  Policy policy_;
  std::string prefix_;
};

}  // namespace ratekit::redis
