// An uncontended acquire and release, beside std::counting_semaphore.

#include <semaphore>
#include <string>

#include <ratekit/adaptive_limiter.hpp>
#include <ratekit/concurrency_limiter.hpp>
#include <ratekit/keyed_concurrency_limiter.hpp>

#include "harness.hpp"

namespace {

template <class Acquire>
void addPermits(const std::string& name, Acquire acquire) {
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the library owns what is registered
  add(name, [acquire](benchmark::State& state) {
    for ([[maybe_unused]] auto _ : state) {
      const ratekit::Permit permit = acquire();
      benchmark::DoNotOptimize(static_cast<bool>(permit));
    }
  });
}

[[maybe_unused]] const bool registered = [] {
  addClock();
  add("counting_semaphore", [](benchmark::State& state) {
    std::counting_semaphore<> semaphore{64};
    for ([[maybe_unused]] auto _ : state) {
      semaphore.acquire();
      benchmark::DoNotOptimize(semaphore);
      semaphore.release();
    }
  });
  static const ratekit::ConcurrencyLimiter pool{64};
  static const ratekit::AdaptiveLimiter guard;
  static const ratekit::KeyedConcurrencyLimiter<std::string> tenants{8, {.total = 64}};
  addPermits("ConcurrencyLimiter/tryAcquire", [] { return pool.tryAcquire(); });
  addPermits("ConcurrencyLimiter/acquire", [] { return pool.acquire(); });
  addPermits("AdaptiveLimiter/acquire", [] { return guard.acquire(); });
  addPermits("KeyedConcurrencyLimiter/acquire", [] { return tenants.acquire("acme"); });
  return true;
}();

}  // namespace
