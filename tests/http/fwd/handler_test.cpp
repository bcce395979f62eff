#include "handler.hpp"

#include <future>

#include <ratekit/http/middleware.hpp>

#include "support/catch.hpp"

TEST_CASE("a handler that has only middleware_fwd.hpp shares the limits, and follows a reload") {
  const http::Middleware limits{{.limiter = Policy::parse("1/day")}};
  CHECK(handler::check(limits).allowed);
  CHECK(handler::admitByCopy(limits).status == 429);
  limits.reload({{.name = "other", .limiter = Policy::parse("1/day")}});
  CHECK(handler::admitByCopy(limits).allowed);
}

TEST_CASE("such a handler frees its place in flight") {
  const http::Middleware limits{{.limiter = http::InFlight{1}}};
  const http::Verdict first = handler::check(limits);
  CHECK_FALSE(handler::check(limits).allowed);
  handler::finish(first, 200);
  CHECK(handler::check(limits).allowed);
}

TEST_CASE("such a handler settles") {
  const http::Middleware limits{{.limiter = Policy::tokenBucket(10), .settles = true}};
  const http::Verdict verdict = handler::check(limits);
  CHECK_FALSE(handler::isSettled(verdict, "default"));
  CHECK(handler::settle(verdict, "default", 7));
  CHECK(handler::isSettled(verdict, "default"));
  CHECK(limits.client({}).peek().at(0).available == 3);
}

TEST_CASE("a verdict that holds nothing settles as nothing, but not at a negative cost") {
  CHECK(handler::settle({}, "any", 1));
  CHECK_THROWS_WITH(handler::settle({}, "any", -1), mentions("must not be negative"));
}

TEST_CASE("such a handler sleeps through the whole of a delay") {
  const ManualClock clock;
  const http::Middleware limits{{.limiter = Policy::parse("leaky-bucket 1/s capacity=5")}, {.clock = clock}};
  REQUIRE(handler::admitByCopy(limits).allowed);
  auto second = std::async(std::launch::async, [&] { return handler::admitByCopy(limits); });
  clock.awaitSleepers(1);
  clock.advance(1s - 1ns);
  CHECK(second.wait_for(10ms) == std::future_status::timeout);
  clock.advance(1ns);
  CHECK(second.get().delay == 0ns);
}
