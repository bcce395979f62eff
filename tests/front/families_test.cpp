// The table "Where the families differ" in docs/api.md, for the limiters in memory.

#include <ratekit/http/pacer.hpp>
#include <ratekit/ratekit.hpp>

#include "support/catch.hpp"

TEST_CASE("a rate limit of 0 refuses for good") {
  const Policy none = Policy::tokenBucket(0, 1);
  CHECK(TokenBucket{0, 1}.decide().reason == Reason::TooLarge);
  CHECK(KeyedLimiter<>{none}.decide("k").reason == Reason::TooLarge);
  CHECK_FALSE(FairLimiter<>{none}.waitFor("k", 1h));
  CHECK_COMPLAINS("above the limit of 0", FairLimiter<>{none}.wait("k"));
}

TEST_CASE("a limit of 0 on work in flight is a pause") {
  ConcurrencyLimiter single{0};
  KeyedConcurrencyLimiter<> keyed{0};
  CHECK(single.tryAcquire().reason() == Reason::Limited);
  CHECK(keyed.tryAcquire("k").reason() == Reason::Limited);
  single.setLimit(2);
  keyed.setLimit(3);
  CHECK(single.limit() == 2);
  CHECK(keyed.limit() == 3);
  CHECK_COMPLAINS("limit is 0", AdaptiveLimiter{}.setLimit(0));
}

TEST_CASE("a negative n is invalid, and the verbs that cannot say so throw") {
  CHECK(toString(TokenBucket{5, 1}.decide(-1).reason) == "Invalid");
  CHECK(ConcurrencyLimiter{5}.acquire(-1).reason() == Reason::Invalid);
  CHECK(AdaptiveLimiter{}.acquire(-1).reason() == Reason::Invalid);
  CHECK_FALSE(FairLimiter<>{Policy::tokenBucket(5, 1)}.waitFor("k", 1h, -1));
  CHECK_COMPLAINS("tokens is -1", http::Pacer{}.tryStart(-1));
}
