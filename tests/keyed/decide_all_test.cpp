#include <algorithm>
#include <atomic>
#include <random>

#include <ratekit/ratekit.hpp>

#include "support/catch.hpp"
#include "support/limiters.hpp"

TEMPLATE_TEST_CASE("a limit that refuses keeps the others from being charged", "", ALL_KINDS) {
  ManualClock clock;
  auto site = TestType::make(10, 1min, clock);
  KeyedLimiter perUser{GENERATE(from_range(allPolicies("2/min"))), clock};
  int admitted = 0;
  for (int i = 0; i < 10; ++i) admitted += decideAll(need(site), need(perUser, "A")) ? 1 : 0;
  CHECK(admitted == 2);
  CHECK(decideAll(need(site), need(perUser, "B")));
  CHECK(site.available() == 7);
  CHECK_FALSE(decideAll(need(perUser, "C"), need(site, 8)));
  CHECK(perUser.size() == 2);
}

TEST_CASE("decideAll reports the limit that matters most") {
  ManualClock clock;
  TokenBucket fast{100, perSecond(10), clock};
  LeakyBucket queue{10, perSecond(1), clock};
  SlidingLog<ManualClock, Unsynchronized> slow{4, 1min, clock};
  REQUIRE(queue.consume(2));

  CHECK(decideAll(need(fast, 50), need(queue), need(slow, 3)) == Decision{true, Reason::Ok, 4, 1, 0s, 1min, 2s, 2});
  CHECK(decideAll(need(fast, 60), need(slow, 2), need(queue)) ==
        Decision{false, Reason::Limited, 4, 1, 1min, 1min, 0s, 1});
  CHECK(decideAll(need(slow, 2), need(queue, 11), need(fast, -1)).reason == Reason::TooLarge);
  CHECK(decideAll(need(slow, 2), need(fast, -1), need(queue, 11)).index == 1);
  CHECK(decideAll(std::vector<Need>{}).allowed);
}

TEST_CASE("of a key's own policy and a plan in one list, the smaller judges") {
  KeyedLimiter limiter{Policy::parse("fixed-window 7/10s"), ManualClock{}};
  const auto larger = limiter.with(Policy::parse("fixed-window 9/10s"));
  const auto smaller = limiter.with(Policy::parse("fixed-window 6/10s"));
  REQUIRE(limiter.consume("a", 5));
  CHECK_FALSE(decideAll(need(limiter, "a", 2), need(larger, "a", 1)));
  CHECK_FALSE(decideAll(need(larger, "a", 1), need(limiter, "a", 2)));
  CHECK_FALSE(decideAll(need(limiter, "a", 1), need(smaller, "a", 1)));
  CHECK(decideAll(need(limiter, "a", 1), need(larger, "a", 1)).limit == 7);
  CHECK(limiter.usage("a").used == 7);
}

TEST_CASE("a limit named twice pays the sum") {
  TokenBucket bucket{10};
  KeyedLimiter<int> keyed{Policy::tokenBucket(10), {.maxKeys = 50}};
  CHECK(decideAll(need(bucket, 6), need(bucket, 5)).reason == Reason::TooLarge);
  CHECK(decideAll(need(bucket, INT64_MAX), need(bucket, INT64_MAX)).reason == Reason::TooLarge);
  CHECK(decideAll(need(bucket, 6), need(bucket, -5)).reason == Reason::Invalid);

  std::vector<Need> needs;
  needs.reserve(120);
  for (int i = 0; i < 120; ++i) needs.push_back(i % 40 == 0 ? need(bucket, 2) : need(keyed, i % 40, 3));
  CHECK(decideAll(needs) == Decision{true, Reason::Ok, 10, 1, 0s, never, 0s, 1});
  CHECK(bucket.tokens() == 4);
  CHECK(keyed.size() == 39);
}

TEST_CASE("decideAll is atomic under threads, in any order", "[threads]") {
  ManualClock clock;
  TokenBucket bucket{100'000, clock};
  SlidingLog log{3'000, 1h, clock};
  KeyedLimiter<int, ManualClock> keyed{Policy::fixedWindow(100'000, 1h), clock};
  std::atomic<int> together = 0;
  std::atomic<int> alone = 0;
  onThreads(8, [&](int thread) {
    std::vector needs{need(bucket), need(log), need(keyed, 1), need(keyed, 2, 2)};
    std::mt19937 random{static_cast<unsigned>(thread)};
    for (int i = 0; i < 600; ++i) {
      std::shuffle(needs.begin(), needs.end(), random);
      together += decideAll(needs) ? 1 : 0;
      alone += admittedOf(1, bucket);
    }
  });
  CHECK(together == 3'000);
  CHECK(alone == 4'800);
  CHECK(bucket.tokens() == 100'000 - 3'000 - 4'800);
  CHECK(keyed.available(1) == 97'000);
  CHECK(keyed.available(2) == 94'000);
}
