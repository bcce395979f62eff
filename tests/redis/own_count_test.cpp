#include <string>
#include <thread>

#include <ratekit/redis/concurrency_limiter.hpp>

#include "support/catch.hpp"
#include "support/redis_server.hpp"

namespace {

struct WithOwnCount {
  RedisServer server;
  redis::Client client{server.url()};
  ManualClock clock;
  redis::ConcurrencyLimiter limiter{client,
                                    3,
                                    {.name = "t",
                                     .onFailure = redis::OnFailure::Local,
                                     .timeout = 20s,
                                     .onError = [](const std::string& /*cause*/) {}},
                                    clock};
};

}  // namespace

#if RATEKIT_HAS_STOP_TOKEN
TEST_CASE_METHOD(WithOwnCount, "while Redis is down, inFlight counts the permits of this process") {
  const Permit held = limiter.acquire(std::stop_token{}, 2);
  REQUIRE(held);
  server.kill();
  CHECK(limiter.inFlight() == 2);
  CHECK(limiter.inFlight("other") == 0);
  CHECK(limiter.onFailure() == redis::OnFailure::Local);
}

TEST_CASE_METHOD(WithOwnCount, "a higher limit in Redis wakes those who wait") {
  limiter.setLimit(0);
  Permit permit;
  std::jthread waiter{[&](const std::stop_token& stop) { permit = limiter.acquire(stop); }};
  clock.awaitSleepers(1);
  limiter.setLimit(1);
  CHECK(limiter.limit() == 1);
  REQUIRE(eventually([&] { return limiter.inFlight() == 1; }));
  waiter.join();
  CHECK(permit);
}
#endif

TEST_CASE("the name of a limiter in Redis has at most 1,024 bytes") {
  RedisServer server;
  redis::Client client{server.url()};
  CHECK_COMPLAINS("name is 1025 bytes",
                  redis::Limiter{client, Policy::tokenBucket(1, 1), patient(std::string(1025, 'n'))});
}
