#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include <ratekit/detail/permits/permit_verbs.hpp>
#include <ratekit/detail/redis/leases/redis_semaphore.hpp>
#include <ratekit/permit.hpp>
#include <ratekit/redis/concurrency_options.hpp>

namespace ratekit::redis {

namespace detail {

/// A key as a parameter. A plain `string_view` would also take the 0 of `tryAcquire(0)`, as a null pointer.
struct TextKey : std::string_view {
  template <std::convertible_to<std::string_view> Text>
  TextKey(const Text& text) : std::string_view{text} {}  // NOLINT(google-explicit-constructor)
};

}  // namespace detail

/// A limit on work in flight for each key, shared by all processes that use the same Redis and `name`. A verb without a
/// key means the empty key. Each permit is a lease, which a thread of the limiter renews while the permit is held.
/// Thread-safe. Copies are the same limit.
///
/// When the store fails, a call returns within the timeout, does not throw, and follows `onFailure`.
class ConcurrencyLimiter : public ratekit::detail::KeyedPermitVerbs<ConcurrencyLimiter, detail::TextKey> {
 public:
  /// `transport` must outlive the limiter and its permits. The clock times waits; leases go by the server's.
  ConcurrencyLimiter(Transport& transport, detail::CountArg limit, ConcurrencyOptions options,
                     const AnyClock& clock = {})
      : semaphore_{std::make_shared<detail::RedisSemaphore>(transport, limit.value, std::move(options), clock)} {}

  using KeyedPermitVerbs::acquire;
  using KeyedPermitVerbs::acquireFor;
  using KeyedPermitVerbs::tryAcquire;

  Permit tryAcquire(detail::CountArg n = 1) const { return tryAcquire("", n); }
  Permit acquire(detail::CountArg n = 1) const { return acquire("", n); }
  Permit acquireFor(detail::DurationArg timeout, detail::CountArg n = 1) const { return acquireFor("", timeout, n); }
#if RATEKIT_HAS_STOP_TOKEN
  Permit acquire(const std::stop_token& stop, detail::CountArg n = 1) const { return acquire("", stop, n); }
#endif

  /// In all processes, or while Redis is down, in this one.
  [[nodiscard]] std::int64_t inFlight(std::string_view key = {}) const { return semaphore_->inFlight(key); }
  [[nodiscard]] std::int64_t limit() const noexcept { return semaphore_->limit(); }
  [[nodiscard]] OnFailure onFailure() const noexcept { return semaphore_->onFailure(); }

  /// For this limiter and its copies. The limit is not stored: each process judges the shared count by its own.
  void setLimit(detail::CountArg limit) const { semaphore_->setLimit(limit.value); }

 private:
  friend detail::SemaphoreAccess;

  std::shared_ptr<detail::RedisSemaphore> semaphore_;
};

}  // namespace ratekit::redis
