#include <future>

#include <ratekit/ratekit.hpp>

#include "support/catch.hpp"
#include "support/limiters.hpp"
#include "support/waiting.hpp"

TEST_CASE("waiters are served in arrival order", "[threads]") {
  ManualClock clock;
  TokenBucket bucket{1, Rate{1, 10s}, clock};
  bucket.wait();
  std::vector<std::future<void>> waiters;
  for (int i = 1; i <= 3; ++i) {
    clock.advance(1s);
    waiters.push_back(asleep(clock, i, [&] { bucket.wait(); }));
  }
  for (int i = 1; i <= 3; ++i) {
    clock.set(i * 10s - 1ns);
    clock.awaitSleepers(4 - i);
    CHECK_FALSE(isDone(waiters[static_cast<std::size_t>(i - 1)]));
    clock.advance(1ns);
    waiters[static_cast<std::size_t>(i - 1)].get();
  }
  CHECK(bucket.peek().retryAfter == 10s);
}

TEMPLATE_TEST_CASE("a small waiter stays behind a large one, but consume may overtake", "[threads]", ALL_KINDS) {
  ManualClock clock;
  auto limiter = TestType::make(10, 10s, clock);
  REQUIRE(limiter.consume(8));
  auto large = asleep(clock, 1, [&] { return limiter.waitFor(1h, 10); });
  auto small = asleep(clock, 2, [&] { return limiter.waitFor(1ns); });
  CHECK(limiter.waitFor(0s, 0));
  CHECK_FALSE(limiter.waitFor(0s));
  CHECK(limiter.consume());
  clock.advance(1min);
  CHECK(large.get());
  CHECK_FALSE(small.get());
}

TEMPLATE_TEST_CASE("pacing does not drift by rounding", "", TokenBucket<ManualClock>, LeakyBucket<ManualClock>) {
  TestType bucket{1, perSecond(3), ManualClock::autoAdvancing()};
  for (int i = 0; i <= 3000; ++i) bucket.wait();
  CHECK(timeOf(bucket.clock()) == 1000s);
}

TEMPLATE_TEST_CASE("a waiter that wakes late counts from when it was due", "[threads]", ALL_KINDS) {
  ManualClock clock;
  auto limiter = TestType::make(1, 10s, clock);
  auto punctual = TestType::make(1, 10s, ManualClock{});
  REQUIRE(limiter.consume());
  REQUIRE(punctual.consume());
  const auto due = limiter.peek().retryAfter;
  auto waiter = asleep(clock, 1, [&] { return limiter.waitFor(due); });
  clock.set(due + 4s);
  CHECK(waiter.get());

  punctual.clock().set(due);
  REQUIRE(punctual.consume());
  punctual.clock().set(due + 4s);
  CHECK(limiter.peek() == punctual.peek());
}

TEST_CASE("one jump of the clock settles a whole line as small steps would", "[threads]") {
  ManualClock clock;
  SlidingLog log{1, 10s, clock};
  REQUIRE(log.consume());
  auto first = asleep(clock, 1, [&] { return log.waitFor(10s); });
  auto second = asleep(clock, 2, [&] { return log.waitFor(20s - 1ns); });
  auto third = asleep(clock, 3, [&] { return log.waitFor(20s); });
  clock.set(25s);
  CHECK(first.get());
  CHECK_FALSE(second.get());
  CHECK(third.get());
  CHECK(log.peek().retryAfter == 5s);
}

TEST_CASE("who was held up counts from when the way came free", "[threads]") {
  ManualClock clock;
  SlidingLog log{2, 10s, clock};
  REQUIRE(log.consume());
  auto large = asleep(clock, 1, [&] { return log.waitFor(4s, 2); });
  auto small = asleep(clock, 2, [&] { return log.waitFor(1h); });
  clock.set(6s);
  CHECK_FALSE(large.get());
  CHECK(small.get());
  CHECK(log.peek(0).resetAfter == 8s);
}

TEMPLATE_TEST_CASE("a timeout takes its full time and costs nothing", "", ALL_KINDS) {
  auto limiter = TestType::make(2, 10s, ManualClock::autoAdvancing());
  REQUIRE(limiter.consume(2));
  const auto due = limiter.peek(2).retryAfter;
  CHECK_FALSE(limiter.waitFor(-1s, 2));
  CHECK_FALSE(limiter.waitFor(due - 1ns, 2));
  CHECK(timeOf(limiter.clock()) == due - 1ns);
  CHECK(limiter.waitFor(std::chrono::hours::max(), 2));
  CHECK(timeOf(limiter.clock()) == due);
}

TEMPLATE_TEST_CASE("a waiter sits out a block, and is not stalled by a step back", "", ALL_KINDS) {
  auto limiter = TestType::make(2, 1s, ManualClock::autoAdvancing());
  limiter.blockFor(7s);
  limiter.wait();
  CHECK(timeOf(limiter.clock()) == 7s);
  limiter.clock().set(1s);
  CHECK(limiter.waitFor(std::is_same_v<TestType, Leaky> ? 500ms : 0ms));
  CHECK(limiter.available() == 0);
}

TEMPLATE_TEST_CASE("refund, reset and reconfigure wake waiters", "[threads]", Token, Fixed, Log, Counter) {
  ManualClock clock;
  auto limiter = TestType::make(2, 1h, clock);
  REQUIRE(limiter.consume(2));
  auto waiter = asleep(clock, 1, [&] { return limiter.waitFor(never); });
  SECTION("refund") { limiter.refund(); }
  SECTION("reset") { limiter.reset(); }
  SECTION("reconfigure") { limiter.reconfigure(3); }
  CHECK(waiter.get());
}

TEST_CASE("added tokens go to waiters before they can overflow", "[threads]") {
  const ManualClock clock = ManualClock::autoAdvancing();
  TokenBucket bucket{1, Rate{}, InitialTokens{0}, clock};
  auto first = asleep(clock, 1, [&] { bucket.wait(); });
  auto second = asleep(clock, 2, [&] { bucket.wait(); });
  bucket.addTokens(1);
  bucket.addTokens(1);
  first.get();
  second.get();
  CHECK(timeOf(clock) == 0s);
}

TEMPLATE_TEST_CASE("a smaller limit sends away who no longer fits, and trims waitUpTo", "[threads]", ALL_KINDS) {
  ManualClock clock;
  auto limiter = TestType::make(10, 10s, clock);
  REQUIRE(limiter.consume(10));
  auto flexible = asleep(clock, 1, [&] { return limiter.waitUpTo(50); });
  auto polite = asleep(clock, 2, [&] { return limiter.waitFor(1h, 5); });
  auto insistent = asleep(clock, 3, [&] { limiter.wait(5); });
  limiter.reconfigure(4);
  CHECK_FALSE(polite.get());
  CHECK_COMPLAINS("above the limit of 4", insistent.get());
  clock.advance(1min);
  CHECK(flexible.get() == 4);
}

TEST_CASE("a leaky bucket's waiter sits through its delay, if that fits the timeout") {
  LeakyBucket bucket{5, perSecond(1), ManualClock::autoAdvancing()};
  REQUIRE(bucket.consume(3));
  CHECK_FALSE(bucket.waitFor(2s));
  CHECK(bucket.available() == 4);
  CHECK(bucket.waitFor(1s));
  CHECK(timeOf(bucket.clock()) == 3s);
}

TEST_CASE("many threads on a jumping clock are paced exactly", "[threads]") {
  TokenBucket bucket{1, perSecond(10), ManualClock::autoAdvancing()};
  std::atomic<int> admitted = 0;
  onThreads(8, [&](int /*thread*/) {
    for (int i = 0; i < 200; ++i) admitted += bucket.waitFor(24h) ? 1 : 0;
  });
  CHECK(admitted == 1600);
  CHECK(timeOf(bucket.clock()) == 159'900ms);
}

#if RATEKIT_HAS_STOP_TOKEN
TEMPLATE_TEST_CASE("a stop costs nothing and lets the next one through", "[threads]", Token, Fixed, Log, Counter) {
  ManualClock clock;
  auto limiter = TestType::make(3, 1h, clock);
  REQUIRE(limiter.consume());
  std::stop_source stop;
  auto stopped = asleep(clock, 1, [&] { return limiter.wait(stop.get_token(), 3); });
  auto next = asleep(clock, 2, [&] { return limiter.wait(std::stop_token{}); });
  stop.request_stop();
  CHECK_FALSE(stopped.get());
  CHECK(next.get());
  CHECK_FALSE(limiter.wait(stop.get_token()));
  CHECK(limiter.available() == 1);
}

TEST_CASE("a stop during a leaky delay gives the place back", "[threads]") {
  ManualClock clock;
  LeakyBucket bucket{5, perSecond(1), clock};
  REQUIRE(bucket.consume(2));
  std::stop_source stop;
  auto waiter = asleep(clock, 1, [&] { return bucket.wait(stop.get_token()); });
  CHECK(bucket.available() == 2);
  stop.request_stop();
  CHECK_FALSE(waiter.get());
  CHECK(bucket.available() == 3);
}
#endif
