#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <ratekit/detail/permits/keyed_semaphore.hpp>
#include <ratekit/detail/permits/permit_verbs.hpp>
#include <ratekit/permit.hpp>

namespace ratekit {

struct KeyedConcurrencyOptions {
  /// The most places that all keys together may hold.
  std::int64_t total = detail::unlimited;
  /// The most places that may be waited for on each key, so that no key can fill the queue of another.
  std::int64_t maxQueue = detail::unlimited;
};

/// A `ConcurrencyLimiter` for each key, with the same verbs, key first. Waiters are served in order, but one that its
/// own key's limit holds back holds up no other key. An idle key takes no memory. Thread-safe and move-only.
/// Verbs, in detail/permits/permit_verbs.hpp: tryAcquire, acquire and acquireFor, which each return a `Permit`.
template <KeyLike Key = std::string, ClockLike Clock = AnyClock>
class KeyedConcurrencyLimiter
    : public detail::KeyedPermitVerbs<KeyedConcurrencyLimiter<Key, Clock>, detail::KeyView<Key>> {
  using View = detail::KeyView<Key>;

 public:
  explicit KeyedConcurrencyLimiter(detail::CountArg limit, KeyedConcurrencyOptions options = {}, Clock clock = Clock())
      : semaphore_{std::make_shared<detail::KeyedSemaphore<Key>>(limit.value, options.total, options.maxQueue,
                                                                 AnyClock{std::move(clock)})} {}

  // A template, so that braces after the limit always mean options.
  template <std::convertible_to<Clock> Source>
  KeyedConcurrencyLimiter(detail::CountArg limit, Source clock)
      : KeyedConcurrencyLimiter{limit, {}, Clock(std::move(clock))} {}

  KeyedConcurrencyLimiter(KeyedConcurrencyLimiter&&) noexcept = default;
  KeyedConcurrencyLimiter& operator=(KeyedConcurrencyLimiter&&) noexcept = default;
  ~KeyedConcurrencyLimiter() = default;

  /// Of all keys together.
  [[nodiscard]] std::int64_t inFlight() const { return semaphore_->inFlight(); }
  [[nodiscard]] std::int64_t inFlight(View key) const { return semaphore_->inFlight(key); }

  /// The limit of each key that has none of its own.
  [[nodiscard]] std::int64_t limit() const { return semaphore_->limit(); }
  [[nodiscard]] std::int64_t limit(View key) const { return semaphore_->limit(key); }

  void setLimit(detail::CountArg limit) { semaphore_->setLimit(limit.value); }
  /// Gives one key its own limit, which is kept until `clearLimit`.
  void setLimit(View key, detail::CountArg limit) { semaphore_->setLimit(key, limit.value); }
  void clearLimit(View key) { semaphore_->setLimit(key, std::nullopt); }

  /// How many keys have a holder, a waiter or a limit of their own.
  [[nodiscard]] std::size_t size() const { return semaphore_->size(); }

 private:
  friend detail::SemaphoreAccess;

  std::shared_ptr<detail::KeyedSemaphore<Key>> semaphore_;
};

}  // namespace ratekit
