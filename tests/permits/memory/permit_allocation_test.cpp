#include <string>
#include <vector>

#include <ratekit/adaptive_limiter.hpp>
#include <ratekit/concurrency_limiter.hpp>
#include <ratekit/keyed_concurrency_limiter.hpp>

#include "support/allocations.hpp"
#include "support/catch.hpp"

TEST_CASE("an uncontended acquire and release allocates nothing") {
  const ConcurrencyLimiter pool{3};
  const AdaptiveLimiter guard;
  const std::int64_t before = Allocations::soFar().calls;
  const bool admitted = pool.tryAcquire() && pool.acquire() && pool.acquireFor(1s) && guard.acquire();
  const std::int64_t calls = Allocations::soFar().calls - before;
  CHECK(admitted);
  CHECK(calls == 0);
}

TEST_CASE("keys with nothing in flight take no memory") {
  const KeyedConcurrencyLimiter<std::string> tenants{1};
  const std::int64_t before = Allocations::soFar().liveBytes;
  {
    std::vector<Permit> permits(10'000);
    for (std::size_t i = 0; i < permits.size(); ++i) permits[i] = tenants.tryAcquire(std::to_string(i));
  }
  const std::int64_t left = Allocations::soFar().liveBytes - before;
  CHECK(left < 1000);
}
