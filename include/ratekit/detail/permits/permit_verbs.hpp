#pragma once

#include <memory>

#include <ratekit/detail/permits/permit_wait.hpp>

// The verbs of the limits on work in flight. A limiter has a `semaphore_`, with `tryAcquire([key,] n)`,
// `isWorthWaiting(reason)` and a `Wait`.

namespace ratekit::detail {

struct SemaphoreAccess {
  static const auto& of(const auto& limiter) noexcept { return limiter.semaphore_; }
};

template <class S, class Stop, class... Key>
RATEKIT_DETAIL_NOINLINE Permit waitForPermit(const std::shared_ptr<S>& semaphore, Count n, Nanos timeout,
                                             const Stop& stop, const Key&... key) {
  typename S::Wait wait{semaphore, key..., n};
  if (wait.hasJoined()) {
    QueueEntry entry = entryFor(wait.operation());
    blockOn({&wait.operation(), 1}, {&entry, 1}, {timeout}, stop);
  }
  return wait.takePermit();
}

template <class S, class Stop, class... Key>
Permit acquirePermit(const std::shared_ptr<S>& semaphore, Count n, Nanos timeout, const Stop& stop, const Key&... key) {
  Permit permit = semaphore->tryAcquire(key..., n);
  if (!permit && timeout > 0 && semaphore->isWorthWaiting(permit.reason())) {
    permit = waitForPermit(semaphore, n, timeout, stop, key...);
  }
  return permit;
}

template <class Limiter>
class PermitVerbs {
 public:
  /// Takes `n` places if they are free and nobody waits.
  Permit tryAcquire(CountArg n = 1) const { return semaphore()->tryAcquire(n.value); }

  /// Waits its turn. Check the result: a full queue refuses, and so does an `n` above the limit.
  Permit acquire(CountArg n = 1) const { return acquirePermit(semaphore(), n.value, forever, NoStop{}); }

  Permit acquireFor(DurationArg timeout, CountArg n = 1) const {
    return acquirePermit(semaphore(), n.value, timeout.timeout(), NoStop{});
  }

#if RATEKIT_HAS_STOP_TOKEN
  Permit acquire(const std::stop_token& stop, CountArg n = 1) const {
    return stop.stop_requested() ? Permit{} : acquirePermit(semaphore(), n.value, forever, stop);
  }
#endif

 private:
  const auto& semaphore() const noexcept { return SemaphoreAccess::of(static_cast<const Limiter&>(*this)); }
};

/// The same, key first.
template <class Limiter, class Key>
class KeyedPermitVerbs {
 public:
  using KeyParameter = Key;

  Permit tryAcquire(Key key, CountArg n = 1) const { return semaphore()->tryAcquire(key, n.value); }

  Permit acquire(Key key, CountArg n = 1) const { return acquirePermit(semaphore(), n.value, forever, NoStop{}, key); }

  Permit acquireFor(Key key, DurationArg timeout, CountArg n = 1) const {
    return acquirePermit(semaphore(), n.value, timeout.timeout(), NoStop{}, key);
  }

#if RATEKIT_HAS_STOP_TOKEN
  Permit acquire(Key key, const std::stop_token& stop, CountArg n = 1) const {
    return stop.stop_requested() ? Permit{} : acquirePermit(semaphore(), n.value, forever, stop, key);
  }
#endif

 private:
  const auto& semaphore() const noexcept { return SemaphoreAccess::of(static_cast<const Limiter&>(*this)); }
};

}  // namespace ratekit::detail
