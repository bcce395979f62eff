// Faults that other limiters have shipped.

#include <ratekit/ratekit.hpp>

#include "support/catch.hpp"
#include "support/limiters.hpp"

TEMPLATE_TEST_CASE("polling loses no fractions", "[exact]", TokenBucket<ManualClock>, LeakyBucket<ManualClock>) {
  TestType bucket{10, perSecond(10)};
  REQUIRE(bucket.consume(10));
  std::vector<int> admittedAt;
  for (int ms = 1; ms <= 1000; ++ms) {
    bucket.clock().advance(1ms);
    if (bucket.consume()) admittedAt.push_back(ms);
  }
  CHECK(admittedAt == std::vector{100, 200, 300, 400, 500, 600, 700, 800, 900, 1000});
}

TEMPLATE_TEST_CASE("a wait rounds up", "[exact]", TokenBucket<ManualClock>, LeakyBucket<ManualClock>) {
  TestType bucket{1, perSecond(3)};
  REQUIRE(bucket.consume());
  CHECK(bucket.decide().retryAfter == 333'333'334ns);
  bucket.clock().advance(333'333'333ns);
  CHECK_FALSE(bucket.consume());
  bucket.clock().advance(1ns);
  CHECK(bucket.consume());
}

TEMPLATE_TEST_CASE("time per token is not truncated", "[exact]", TokenBucket<ManualClock>, LeakyBucket<ManualClock>) {
  TestType bucket{1500, perSecond(600'000'000)};
  REQUIRE(bucket.consume(1500));
  int admitted = 0;
  while (timeOf(bucket.clock()) < 1s) {
    bucket.clock().advance(bucket.peek(1500).retryAfter);
    admitted += admittedOf(1, bucket, 1500);
  }
  CHECK(admitted == 400'000);
}

TEMPLATE_TEST_CASE("uptime does not erode precision", "[exact]", Token, Leaky, Fixed, Log) {
  ManualClock clock;
  clock.set(2400h);
  auto limiter = TestType::make(1, 100ms, clock);
  int admitted = 0;
  for (int i = 0; i < 1000; ++i, clock.advance(100ms)) admitted += admittedOf(2, limiter);
  CHECK(admitted == 1000);
}

TEMPLATE_TEST_CASE("scaled time does not wrap", "[exact]", TokenBucket<ManualClock>, LeakyBucket<ManualClock>) {
  TestType bucket{1'000'000'000, perSecond(999'999'937)};
  REQUIRE(bucket.consume(1'000'000'000));
  bucket.clock().advance(60s);
  CHECK(bucket.consumeUpTo(INT64_MAX) == 1'000'000'000);
  bucket.clock().advance(1s);
  CHECK(bucket.available() == 999'999'937);
}

TEMPLATE_TEST_CASE("a cost cannot overflow", "[exact]", ALL_KINDS) {
  auto limiter = TestType::make(10, 10s, ManualClock{});
  CHECK_FALSE(limiter.consume(10'000'000'000));
  CHECK_FALSE(limiter.consume(INT64_MAX));
  CHECK_FALSE(limiter.consume(-1));
  CHECK(limiter.decide(UINT64_MAX).reason == Reason::TooLarge);
  CHECK(limiter.available() == 10);
}

TEMPLATE_TEST_CASE("the start does not depend on the epoch", "[exact]", ALL_KINDS) {
  ManualClock clock;
  clock.set(3759s);
  CHECK(TestType::make(1, 10'000s, clock).available() == 1);
}

TEMPLATE_TEST_CASE("a limit of one admits", "[exact]", ALL_KINDS) {
  auto limiter = TestType::make(1, 1s, ManualClock{});
  CHECK(limiter.consume());
  limiter.clock().advance(std::is_same_v<TestType, Counter> ? 2s : 1s);
  CHECK(limiter.consume());
}

TEMPLATE_TEST_CASE("idleness gives no more than the limit", "[exact]", ALL_KINDS) {
  auto limiter = TestType::make(5, 1s, ManualClock{});
  REQUIRE(limiter.consume(5));
  limiter.clock().advance(2s);
  CHECK(admittedOf(6, limiter) == 5);
}

TEMPLATE_TEST_CASE("a zero rate never refills", "[exact]", TokenBucket<ManualClock>, LeakyBucket<ManualClock>) {
  TestType bucket{1, perSecond(0)};
  CHECK(bucket.consume());
  CHECK(bucket.decide() == Decision{false, Reason::Limited, 1, 0, never, never});
}

TEMPLATE_TEST_CASE("the impossible gets no retry time", "[exact]", ALL_KINDS) {
  auto limiter = TestType::make(3, 2s, ManualClock{});
  CHECK(limiter.decide(4) == Decision{false, Reason::TooLarge, 3, 3, never});
}

TEMPLATE_TEST_CASE("a late refund does not credit the next window", "[exact]", Fixed, Log, Counter) {
  ManualClock clock;
  auto limiter = TestType::make(2, 10s, clock);
  clock.set(9s);
  REQUIRE(limiter.consume());
  clock.set(11s);
  limiter.refund(1);
  CHECK(admittedOf(3, limiter) == 2);
}

TEST_CASE("a refund with a time leaves alone what this window took", "[exact]") {
  ManualClock clock;
  FixedWindow window{2, 10s, clock};
  clock.set(9s);
  REQUIRE(window.consume());
  const auto takenAt = clock.now();
  clock.set(11s);
  REQUIRE(window.consume(2));
  window.refund(1, takenAt);
  CHECK(window.available() == 0);
}

TEST_CASE("the previous window weighs on the sliding counter", "[exact]") {
  ManualClock clock;
  SlidingCounter counter{100, 1min, clock};
  REQUIRE(counter.consume(50));
  clock.set(66s);
  CHECK(counter.decide(10).remaining == 45);
}

TEMPLATE_TEST_CASE("requests at one instant are all counted", "[exact]", ALL_KINDS) {
  auto limiter = TestType::make(3, 1s, ManualClock{});
  CHECK(admittedOf(5, limiter) == 3);
}

TEST_CASE("a charge that just fits under saturation keeps the fraction of a token", "[exact]") {
  constexpr std::int64_t room = 1'000'000'000'000'000;
  const std::int64_t beyond = GENERATE(0, 1);
  TokenBucket bucket{1, perSecond(1), InitialTokens{0}, ManualClock{}};
  bucket.clock().advance(250ms);
  bucket.charge(room + beyond);
  bucket.refund(room);
  CHECK(bucket.peek().retryAfter == (beyond == 0 ? 750ms : 1s));
}

TEST_CASE("a bucket's recovery is the wait that it gives when exhausted", "[exact]") {
  using Bucket = detail::BucketAlgorithm;
  TokenBucket bucket{2, perSecond(3), InitialTokens{0}, ManualClock{}};
  CHECK(Bucket::recovery(Bucket::tokenSettings(2, perSecond(3)), 2) == bucket.peek(2).retryAfter.count());
}
