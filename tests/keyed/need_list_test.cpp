#include <vector>

#include <ratekit/ratekit.hpp>

#include "support/catch.hpp"

TEST_CASE("a list of needs that is made at run time can be waited on") {
  ManualClock clock;
  TokenBucket total{9, perHour(1), clock};
  KeyedLimiter perUser{Policy::tokenBucket(3, perHour(1)), clock};
  const std::vector needs{need(total, 2), need(perUser, "ada")};
  waitAll(needs);
  CHECK(waitAllFor(0s, needs));
  CHECK(total.available() == 5);
#if RATEKIT_HAS_STOP_TOKEN
  std::stop_source source;
  CHECK(waitAll(source.get_token(), needs));
  CHECK_FALSE(waitAllFor(0s, needs));
  source.request_stop();
  CHECK_FALSE(waitAll(source.get_token(), needs));
  CHECK(total.available() == 3);
#endif
}

TEST_CASE("a limiter under a plan reports the plan") {
  KeyedLimiter<> perUser{Policy::tokenBucket(3, 1)};
  const Policy plan = Policy::tokenBucket(30, 1);
  CHECK(perUser.with(plan).policy("ada") == plan);
  CHECK(perUser.with(plan).capacity("ada") == 30);
}

TEST_CASE("more open tickets than a ledger tells apart give back nearly all that they took, and never more") {
  ManualClock clock;
  TokenBucket bucket{100'000, perHour(1), clock};
  REQUIRE(bucket.consume(1000));
  std::vector<Ticket> tickets(3000);
  for (Ticket& ticket : tickets) ticket = takeAll(need(bucket, 2));
  REQUIRE(bucket.available() == 93'000);
  for (Ticket& ticket : tickets) ticket.cancel();
  CHECK(bucket.available() <= 99'000);
  CHECK(bucket.available() >= 98'800);
}
