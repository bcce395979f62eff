#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include <ratekit/detail/permits/permit_verbs.hpp>
#include <ratekit/detail/permits/semaphore.hpp>
#include <ratekit/permit.hpp>

namespace ratekit {

struct ConcurrencyOptions {
  /// The most places that may be waited for. Past it a newcomer is refused at once.
  std::int64_t maxQueue = detail::unlimited;
};

/// Limits how much work is in flight at once. Waiters are served in order, and nobody overtakes them. The clock only
/// times waits. Thread-safe and move-only.
/// Verbs, in detail/permits/permit_verbs.hpp: tryAcquire, acquire and acquireFor, which each return a `Permit`.
class ConcurrencyLimiter : public detail::PermitVerbs<ConcurrencyLimiter> {
 public:
  explicit ConcurrencyLimiter(detail::CountArg limit, ConcurrencyOptions options = {}, const AnyClock& clock = {})
      : semaphore_{detail::Semaphore::make<detail::Semaphore>(limit.value, options.maxQueue, clock)} {}

  // A template, so that braces after the limit always mean options.
  template <ClockLike Clock>
  ConcurrencyLimiter(detail::CountArg limit, Clock clock) : ConcurrencyLimiter{limit, {}, AnyClock{std::move(clock)}} {}

  ConcurrencyLimiter(ConcurrencyLimiter&&) noexcept = default;
  ConcurrencyLimiter& operator=(ConcurrencyLimiter&&) noexcept = default;
  ~ConcurrencyLimiter() = default;

  /// The places that are held, which after `setLimit` may be more than the limit.
  [[nodiscard]] std::int64_t inFlight() const { return semaphore_->inFlight(); }
  [[nodiscard]] std::int64_t limit() const noexcept { return semaphore_->limit(); }

  /// A lower limit revokes nothing, and refuses the waiters who ask for more than it. 0 pauses: all go on waiting.
  void setLimit(detail::CountArg limit) { semaphore_->setLimit(limit.value); }

 private:
  friend detail::SemaphoreAccess;

  std::shared_ptr<detail::Semaphore> semaphore_;
};

}  // namespace ratekit
