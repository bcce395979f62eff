#include <ratekit/ratekit.hpp>

#include "support/catch.hpp"

TEST_CASE("a reservation books into debt, and outlives its object") {
  TokenBucket bucket{2, perSecond(1), ManualClock{}};
  CHECK(bucket.reserve(2).delay() == 0s);
  CHECK(bucket.reserve(2).delay() == 2s);
  CHECK_FALSE(bucket.reserve(1, 3s - 1ns).ok());
  CHECK(bucket.reserve(1, 3s).delay() == 3s);
  CHECK(bucket.reserve(3).delay() == never);
  CHECK(bucket.peek().retryAfter == 4s);
}

TEST_CASE("cancel returns only what no later booking depends on") {
  TokenBucket bucket{5, perSecond(1), InitialTokens{0}, ManualClock{}};
  Reservation first = bucket.reserve(5);
  Reservation second = bucket.reserve(2);

  SECTION("the last booking comes back whole, once") {
    second.cancel();
    second.cancel();
    CHECK(bucket.peek().retryAfter == 6s);
    first.cancel();
    CHECK(bucket.peek().retryAfter == 1s);
  }
  SECTION("an earlier one comes back less what followed") {
    first.cancel();
    CHECK(bucket.peek().retryAfter == 5s);
  }
  SECTION("one that has drained away has nothing to return") {
    bucket.clock().advance(1h);
    REQUIRE(bucket.consume(5));
    second.cancel();
    CHECK(bucket.tokens() == 0);
  }
  SECTION("nor has one from before a reset") {
    bucket.reset();
    REQUIRE(bucket.consume(5));
    second.cancel();
    CHECK(bucket.tokens() == 0);
  }
}

TEST_CASE("a take that needed no debt does not depend on a booking") {
  TokenBucket bucket{10, perSecond(1), ManualClock{}};
  Reservation reservation = bucket.reserve(3);
  REQUIRE(bucket.consume(2));
  reservation.cancel();
  CHECK(bucket.tokens() == 8);
}

TEST_CASE("a leaky bucket books places in its queue, and drops what overflows") {
  LeakyBucket bucket{5, perSecond(1), ManualClock{}};
  Reservation first = bucket.reserve(4);
  Reservation second = bucket.reserve();
  CHECK(second.delay() == 4s);
  CHECK_FALSE(bucket.reserve().ok());
  first.cancel();
  CHECK(bucket.available() == 0);
  second.cancel();
  CHECK(bucket.reserve().delay() == 4s);
}
