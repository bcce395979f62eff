#include <ratekit/ratekit.hpp>

#include "support/catch.hpp"
#include "support/limiters.hpp"
#include "support/waiting.hpp"

TEST_CASE("waitAll paces by the slowest limit, without drift") {
  const ManualClock clock = ManualClock::autoAdvancing();
  TokenBucket slow{1, perSecond(3), clock};
  KeyedLimiter fast{Policy::parse("sliding-log 100/s"), clock};
  for (int i = 0; i <= 300; ++i) waitAll(need(fast, "a"), need(slow), need(fast, "b", 0));
  CHECK(timeOf(clock) == 100s);
}

TEST_CASE("waitAll gives up without taking anything") {
  const ManualClock clock = ManualClock::autoAdvancing();
  TokenBucket ready{5, perSecond(1), clock};
  LeakyBucket queue{2, Rate{1, 10s}, clock};
  REQUIRE(queue.consume(2));
  CHECK_FALSE(waitAllFor(15s, need(ready, 5), need(queue)));  // it fits after 10 s, but the delay does not
  CHECK(timeOf(clock) == 15s);
  CHECK_FALSE(waitAllFor(1h, need(ready, 6), need(queue)));
  CHECK_COMPLAINS("above the limit of 5", waitAll(need(queue), need(ready, 6)));
  CHECK(ready.tokens() == 5);
  CHECK(waitAllFor(5s, need(ready, 5), need(queue)));
  CHECK(timeOf(clock) == 20s);

  TokenBucket<ManualClock, Unsynchronized> local{1};
  CHECK_COMPLAINS("Unsynchronized", waitAll(need(ready), need(local)));
}

TEST_CASE("small requests do not starve a large one", "[threads]") {
  ManualClock clock;
  TokenBucket requests{5, perSecond(1), InitialTokens{0}, clock};
  TokenBucket tokens{100, perSecond(10), InitialTokens{0}, clock};
  auto large = asleep(clock, 1, [&] { return waitAllFor(10s, need(requests), need(tokens, 100)); });
  for (int second = 1; second < 10; ++second) {
    clock.advance(1s);
    CHECK_FALSE(waitAllFor(0s, need(tokens, 10), need(requests)));
    CHECK_FALSE(tokens.waitFor(0s));
  }
  clock.awaitSleepers(1);
  auto small = asleep(clock, 2, [&] { return waitAllFor(1h, need(tokens, 10), need(requests)); });
  clock.advance(1s);
  CHECK(large.get());
  CHECK_FALSE(isDone(small));
  clock.advance(1s);
  CHECK(small.get());
}

TEST_CASE("a user who must wait long does not stall a shared limit", "[threads]") {
  ManualClock clock;
  TokenBucket site{1, perSecond(1), clock};
  KeyedLimiter perUser{Policy::parse("1/h"), clock};
  waitAll(need(site), need(perUser, "a"));
  auto patient = asleep(clock, 1, [&] { return waitAllFor(2h, need(site), need(perUser, "a")); });
  clock.advance(1s);
  CHECK(waitAllFor(0s, need(site), need(perUser, "b")));
  clock.set(1h - 500ms);
  CHECK_FALSE(waitAllFor(0s, need(site), need(perUser, "c")));
  SECTION("until it is due") { clock.set(1h); }
  SECTION("or is let off") { perUser.reset("a"); }
  CHECK(patient.get());
}

TEST_CASE("waiters on overlapping limits all get through", "[threads]") {
  const ManualClock clock = ManualClock::autoAdvancing();
  KeyedLimiter<int, ManualClock> keyed{Policy::parse("1/s"), clock};
  onThreads(6, [&](int thread) {
    for (int i = 0; i < 50; ++i) {
      thread == 0 ? keyed.wait(i % 3) : waitAll(need(keyed, (thread + i) % 3), need(keyed, (thread + i + 1) % 3));
    }
  });
  // Any two of the 250 pairs share a key.
  CHECK(timeOf(clock) >= 249s);
}

TEST_CASE("one jump of the clock settles waiters for several limits as small steps would", "[threads]") {
  ManualClock clock;
  SlidingLog log{1, 10s, clock};
  TokenBucket roomy{100, perSecond(1), clock};
  REQUIRE(log.consume());
  auto first = asleep(clock, 1, [&] { return waitAllFor(10s, need(log), need(roomy)); });
  auto second = asleep(clock, 2, [&] { return waitAllFor(20s - 1ns, need(log), need(roomy)); });
  auto third = asleep(clock, 3, [&] { return waitAllFor(20s, need(log), need(roomy)); });
  clock.set(25s);
  CHECK(first.get());
  CHECK_FALSE(second.get());
  CHECK(third.get());
  CHECK(log.peek().retryAfter == 5s);
}

#if RATEKIT_HAS_STOP_TOKEN
TEST_CASE("a stop ends waitAll at no cost, in a delay too", "[threads]") {
  ManualClock clock;
  TokenBucket bucket{5, perSecond(1), clock};
  LeakyBucket queue{2, perSecond(1), clock};
  SlidingLog log{5, 1s, clock};
  const int queued = GENERATE(1, 2);
  REQUIRE(queue.consume(queued));
  std::stop_source stop;
  auto waiter = asleep(clock, 1, [&] { return waitAll(stop.get_token(), need(bucket), need(queue), need(log)); });
  stop.request_stop();
  CHECK_FALSE(waiter.get());
  CHECK(bucket.tokens() == 5);
  CHECK(queue.available() == 2 - queued);
  CHECK(log.available() == 5);
}
#endif
