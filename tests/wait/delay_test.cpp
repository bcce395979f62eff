#include <future>

#include <ratekit/ratekit.hpp>

#include "support/catch.hpp"
#include "support/limiters.hpp"
#include "support/waiting.hpp"

namespace {

/// Threads that wait in a known order.
struct Queue {
  void add(int count, const auto& wait) {
    for (int i = 0; i < count; ++i) threads.push_back(asleep(clock, static_cast<int>(threads.size()) + 1, wait));
  }

  /// Checks that by `time` the first `count` have left, and no others.
  void checkLeftBy(std::chrono::nanoseconds time, std::size_t count) {
    CAPTURE(time.count(), count);
    clock.set(time);
    for (std::size_t i = 0; i < count; ++i) REQUIRE(threads[i].wait_for(20s) == std::future_status::ready);
    auto rest = std::async(std::launch::async, [&] { clock.awaitSleepers(threads.size() - count); });
    REQUIRE(rest.wait_for(20s) == std::future_status::ready);
    for (std::size_t i = count; i < threads.size(); ++i) CHECK_FALSE(isDone(threads[i]));
  }

  ManualClock clock;
  std::vector<std::future<void>> threads;
};

}  // namespace

TEST_CASE_METHOD(Queue, "those in a leaky delay stay through a block, and follow a new rate, in order", "[threads]") {
  KeyedLimiter keyed{Policy::parse("leaky-bucket 1/s capacity=10"), clock};
  TokenBucket roomy{100, perSecond(100), clock};
  const bool inGroups = GENERATE(false, true);
  REQUIRE(keyed.consume("k"));
  add(7, [&] { inGroups ? waitAll(need(keyed, "k"), need(roomy)) : keyed.wait("k"); });

  SECTION("a block") {
    keyed.blockFor("k", 60s);
    checkLeftBy(60s - 1ns, 0);
    for (std::size_t i = 0; i < 7; ++i) checkLeftBy(60s + i * 1s, i + 1);
  }
  SECTION("a faster rate") {
    keyed.reconfigure(Policy::parse("leaky-bucket 1000/s capacity=10"));
    checkLeftBy(0s, 0);
    CHECK(keyed.peek("k").delay == 8ms);
    for (std::size_t i = 1; i <= 7; ++i) checkLeftBy(i * 1ms, i);
  }
}

TEST_CASE_METHOD(Queue, "a single leaky bucket recalls its waiters too", "[threads]") {
  LeakyBucket bucket{10, perSecond(1), clock};
  REQUIRE(bucket.consume());
  add(3, [&] { bucket.wait(); });
  bucket.blockFor(60s);
  checkLeftBy(59s, 0);
  checkLeftBy(60s, 1);
  bucket.reconfigure(10, perSecond(1000));
  checkLeftBy(60s + 1ms, 2);
  checkLeftBy(60s + 2ms, 3);
}

#if RATEKIT_HAS_STOP_TOKEN
namespace {

/// Passes for a real clock, so that a jump of the one inside is a pause of the process.
struct PausingClock {
  ManualClock inner;
  [[nodiscard]] auto now() const { return inner.now(); }
  void sleepUntil(ManualClock::time_point time, const std::stop_token& stop) const { inner.sleepUntil(time, stop); }
};

}  // namespace

TEST_CASE_METHOD(Queue, "a process that was paused sends no burst", "[threads]") {
  const auto [text, burst] = GENERATE(table<std::string, std::size_t>({
      {"leaky-bucket 20/s capacity=1", 1},
      {"leaky-bucket 20/s capacity=40", 1},
      {"token-bucket 20/s capacity=1", 1},
      {"sliding-log 2/100ms", 2},
      {"fixed-window 2/100ms", 2},
  }));
  PolicyLimiter limiter{Policy::parse(text), PausingClock{clock}};
  TokenBucket roomy{100, perSecond(100), PausingClock{clock}};
  const bool inGroups = GENERATE(false, true);
  REQUIRE(limiter.consume(burst));
  std::stop_source stop;
  add(12, [&] {
    static_cast<void>(inGroups ? waitAll(stop.get_token(), need(limiter), need(roomy))
                               : limiter.wait(stop.get_token()));
  });
  CAPTURE(text, inGroups);
  checkLeftBy(5050ms, burst);
  stop.request_stop();
  threads.clear();
}

TEST_CASE_METHOD(Queue, "on a real clock a waiter that is a little late counts from when it was due", "[threads]") {
  SlidingLog log{1, 1s, PausingClock{clock}};
  REQUIRE(log.consume());
  add(1, [&] { log.wait(); });
  const std::chrono::milliseconds late{GENERATE(9, 10, 300)};
  checkLeftBy(1s + late, 1);
  CHECK(log.peek().retryAfter == 1s - std::min<std::chrono::milliseconds>(late, 10ms));
}
#endif
