#include <ratekit/ratekit.hpp>

#include "support/http.hpp"

TEST_CASE("support sees the free places of a limit on work in flight that has no keys") {
  const ConcurrencyLimiter pool{3};
  const http::Middleware limits{http::Rule{.limiter = pool}};
  const Permit held = pool.tryAcquire(2);
  CHECK(limits.client({.peer = "203.0.113.7"}).peek().at(0).available == 1);
}

TEST_CASE("IETF headers state the policy that a key has of its own") {
  KeyedLimiter<> perClient{Policy::fixedWindow(5, 1min)};
  perClient.setPolicy("203.0.113.7", Policy::fixedWindow(50, 1min));
  const http::Middleware limits{http::Rule{.limiter = perClient}, {.headers = http::Dialect::IetfDraft10}};
  CHECK_THAT(valueOf(limits.check({.peer = "203.0.113.7"}), "RateLimit-Policy"), mentions("q=50;"));
  CHECK_THAT(valueOf(limits.check({.peer = "203.0.113.8"}), "RateLimit-Policy"), mentions("q=5;"));
}
