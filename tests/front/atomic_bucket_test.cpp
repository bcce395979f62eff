#include <ratekit/atomic_bucket.hpp>

#include <functional>
#include <numeric>
#include <thread>
#include <vector>

#include <ratekit/clock/tsc_clock.hpp>
#include <ratekit/token_bucket.hpp>

#include "support/catch.hpp"
#include "support/dice.hpp"

static_assert(sizeof(AtomicBucket<>) <= 64);
static_assert(std::is_trivially_destructible_v<AtomicBucket<>>);
static_assert(!std::is_copy_constructible_v<AtomicBucket<>>, "a copy would double the limit");

namespace atomic_bucket_test {

using std::chrono::nanoseconds;

constinit AtomicBucket global{3, perDay(0.5)};

struct Drawn {
  std::int64_t capacity;
  Rate rate;
  std::int64_t wrap;  // the nanoseconds in 2^64 ticks, or as near as a time can be
};

/// Settings that an AtomicBucket holds, up to the very largest.
Drawn drawSettings(Dice& dice) {
  const std::int64_t count = dice.oneIn(4) ? std::int64_t{1} << dice.upTo(49) : 1 + dice.anySize(Model::maxCount - 1);
  const std::int64_t period = 1 + dice.anySize(Dice::maxPeriod - 1);
  const std::int64_t divisor = std::gcd(count, period);
  const std::int64_t largest = std::min((std::int64_t{1} << 61) / (period / divisor), Model::maxCount);
  const std::int64_t quarter = (std::int64_t{1} << 62) / (count / divisor);
  return {dice.anySize(largest), Rate{count, nanoseconds{period}}, std::min(quarter, INT64_MAX / 8) * 4};
}

/// Favours whole wraps, and the 32nds of one at which the bucket changes its ways.
std::int64_t drawIdleTime(Dice& dice, const Drawn& drawn) {
  const std::int64_t span = dice.pick({drawn.wrap, drawn.wrap / 32, drawn.wrap / 32 * 6, dice.anySize(drawn.wrap),
                                       drawn.wrap / 32 * dice.upTo(32), dice.anySize(INT64_MAX / 2)});
  return std::max<std::int64_t>(span + dice.upTo(4) - 2, 0);
}

/// Runs `interruption` once, between a call's reading of the time and its use of it.
struct InterruptedClock {
  ManualClock time;
  std::function<void()> interruption;

  auto now() {
    const auto read = time.now();
    if (const auto run = std::exchange(interruption, nullptr)) run();
    return read;
  }
};

/// The sum of what `work` returns on each of four threads.
std::int64_t sumOnThreads(const std::function<std::int64_t()>& work) {
  std::atomic<std::int64_t> sum{0};
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) thread = std::thread{[&] { sum += work(); }};
  for (std::thread& thread : threads) thread.join();
  return sum;
}

TEST_CASE("a constinit AtomicBucket starts full") {
  CHECK(global.available() == 3);
  CHECK(global.consume(3));
  CHECK_FALSE(global.consume());
  CHECK(global.retryAfter() > 47h);
  CHECK(global.retryAfter(4) == never);
}

TEST_CASE("an AtomicBucket runs on TscClock") {
  AtomicBucket<TscClock> bucket{2, perHour(1)};
  CHECK(bucket.consume());
  CHECK(bucket.consumeAt(TscClock::now()));
  CHECK_FALSE(bucket.consume());
  CHECK(bucket.consumeAt(TscClock::now() + 1h));
}

#ifdef __cpp_exceptions
TEST_CASE("an AtomicBucket refuses what it cannot hold, and names TokenBucket") {
  CHECK_COMPLAINS("the rate is 0, but an AtomicBucket must refill; use TokenBucket", AtomicBucket{5, 0});
  CHECK(AtomicBucket{26'687, perDay(1)}.available() == 26'687);
  CHECK_COMPLAINS("capacity is 26688, but at this rate an AtomicBucket holds at most 26687; use TokenBucket",
                  AtomicBucket{26'688, perDay(1)});
  CHECK_COMPLAINS("capacity is -1", AtomicBucket{-1, 1});
  CHECK_COMPLAINS("refund was given -1", AtomicBucket{1, 1}.refund(-1));
}
#endif

TEST_CASE("while time moves forward, an AtomicBucket answers as a TokenBucket") {
  for (std::uint64_t seed = 0; seed < 1000; ++seed) {
    Dice dice{seed};
    const Drawn drawn = drawSettings(dice);
    const ManualClock clock;
    clock.set(nanoseconds{dice.pick({0, INT64_MIN, -dice.anySize(INT64_MAX), dice.anySize(INT64_MAX)})});
    AtomicBucket bucket{drawn.capacity, drawn.rate, clock};
    TokenBucket reference{drawn.capacity, drawn.rate, clock};
    for (int step = 0; step < 60; ++step) {
      CAPTURE(seed, step);
      const std::int64_t n = dice.cost(drawn.capacity, reference.available());
      REQUIRE(bucket.available() == reference.available());
      REQUIRE(bucket.retryAfter(n) == reference.peek(n).retryAfter);
      if (n >= 0 && dice.oneIn(6)) {
        bucket.refund(n);
        reference.refund(n);
      } else {
        const bool admitted = dice.oneIn(2) ? bucket.consume(n) : bucket.consumeAt(clock.now(), n);
        REQUIRE(admitted == reference.consume(n));
      }
      const std::int64_t now = clock.now().time_since_epoch().count();
      if (dice.oneIn(5)) {
        clock.advance(nanoseconds{drawIdleTime(dice, drawn)});
      } else {
        clock.set(nanoseconds{dice.nextTime(now, reference.peek(n), drawn.rate.period().count())});
      }
    }
  }
}

TEST_CASE("whatever time does, an AtomicBucket keeps its bound and its word") {
  for (std::uint64_t seed = 0; seed < 1000; ++seed) {
    Dice dice{seed};
    const Drawn drawn = drawSettings(dice);
    const ManualClock clock;
    AtomicBucket bucket{drawn.capacity, drawn.rate, clock};
    auto earliest = clock.now();
    auto latest = clock.now();
    Big spent{0};
    Big granted{drawn.capacity};
    for (int step = 0; step < 60; ++step) {
      CAPTURE(seed, step);
      if (dice.oneIn(2)) clock.set((dice.oneIn(2) ? earliest : latest).time_since_epoch());
      const nanoseconds jump{dice.oneIn(20) ? drawIdleTime(dice, drawn) : dice.anySize(drawn.wrap / 64)};
      if (dice.oneIn(4)) clock.advance(dice.oneIn(2) ? jump : -jump);
      earliest = std::min(earliest, clock.now());
      latest = std::max(latest, clock.now());

      const std::int64_t available = bucket.available();
      REQUIRE(available >= 0);
      const std::int64_t n = std::clamp<std::int64_t>(dice.cost(drawn.capacity, available), 0, drawn.capacity);
      REQUIRE((bucket.retryAfter(n) == 0ns) == (n <= available));
      if (dice.oneIn(10)) {
        bucket.refund(n);
        granted = granted + Big{n};
        continue;
      }
      REQUIRE(bucket.consumeAt(clock.now(), n) == (n <= available));
      if (n <= available) spent = spent + Big{n};
      const Big span = Big{latest.time_since_epoch().count()} - Big{earliest.time_since_epoch().count()};
      REQUIRE(bool{(spent - granted) * drawn.rate.period().count() <= span * drawn.rate.count()});
    }
  }
}

TEST_CASE("after a step back, an AtomicBucket's retryAfter goes by the clock") {
  const ManualClock clock;
  clock.set(1h);
  AtomicBucket bucket{2, perSecond(1), clock};
  REQUIRE(bucket.consume(2));
  clock.set(0s);
  CHECK(bucket.retryAfter() == 1h + 1s);
  CHECK_FALSE(bucket.consumeAt(clock.now() + 1h + 1s - 1ns));
  CHECK(bucket.consumeAt(clock.now() + 1h + 1s));
}

TEST_CASE("a call that is overtaken after it read the clock still gets an AtomicBucket's tokens") {
  const nanoseconds pause = GENERATE(as<nanoseconds>{}, 1s, 1h, 87'600h);
  InterruptedClock clock;
  AtomicBucket bucket{2, perSecond(1'000'003), std::ref(clock)};
  REQUIRE(bucket.consume(2));
  REQUIRE_FALSE(bucket.consume());
  clock.interruption = [&] {
    clock.time.advance(pause);
    REQUIRE(bucket.consume());
    REQUIRE_FALSE(bucket.consume(2));
  };
  clock.time.advance(1ms);
  CHECK(bucket.consume());
  CHECK_FALSE(bucket.consume());
}

TEST_CASE("threads that wake an idle AtomicBucket together get its capacity, no more and no less") {
  const ManualClock clock;
  AtomicBucket bucket{40, perSecond(999'999'999'989), clock};  // its ticks wrap every 18 ms
  for (int round = 0; round < 100; ++round) {
    clock.advance(round * 200us + 1ns);
    const std::int64_t admitted = sumOnThreads([&] {
      std::int64_t count = 0;
      while (bucket.consume()) ++count;
      return count;
    });
    REQUIRE(admitted == 40);
  }
}

TEST_CASE("threads lose none of an AtomicBucket's takes and refunds") {
  AtomicBucket bucket{1'000'000, perSecond(1), ManualClock{}};
  const std::int64_t kept = sumOnThreads([&] {
    std::int64_t count = 0;
    for (int i = 0; i < 10'000; ++i) {
      count += bucket.consume(3) ? 2 : 0;
      bucket.refund(1);
    }
    return count;
  });
  CHECK(kept == 80'000);
  CHECK(bucket.available() == 920'000);
}

TEST_CASE("threads that each want one token of an AtomicBucket are never refused while it has four") {
  const ManualClock clock;
  AtomicBucket bucket{4, perSecond(999'999'999'989), clock};
  const std::int64_t refused = sumOnThreads([&] {
    std::int64_t count = 0;
    for (int i = 0; i < 10'000; ++i) {
      count += bucket.consume() ? 0 : 1;
      clock.advance(i % 50 * 100us + 1ns);  // refills it, and at times leaves it idle
    }
    return count;
  });
  CHECK(refused == 0);
}

}  // namespace atomic_bucket_test
