#include <algorithm>

#include <ratekit/ratekit.hpp>

#include "support/allocations.hpp"
#include "support/catch.hpp"
#include "support/limiters.hpp"

namespace {

using ByNumber = KeyedLimiter<std::int64_t, ManualClock>;

}  // namespace

TEST_CASE("one-off keys by the hundred thousand free no exhausted, blocked or heavy key") {
  ByNumber keyed{GENERATE(from_range(allPolicies("10/h"))), {.maxKeys = 1000}};
  for (int key = -600; key < 0; key += 3) {
    keyed.consume(key, 10);
    keyed.blockFor(key + 1, 1h);
    keyed.consume(key + 2, 3);
  }
  std::size_t largest = 0;
  int admitted = 0;
  for (int key = 0; key < 100'000; ++key) {
    admitted += admittedOf(1, keyed, key);
    largest = std::max(largest, keyed.size());
  }
  CHECK(largest == 1000);
  CHECK(admitted == 100'000);
  CHECK(keyed.evictions() == 100'000 - 400);
  for (int key = -600; key < 0; ++key) REQUIRE(keyed.available(key) == ((key + 600) % 3 == 2 ? 7 : 0));
}

TEST_CASE("where no key is light the lightest goes, but none that has used over half its limit") {
  ByNumber keyed{GENERATE(from_range(allPolicies("10/h"))), {.maxKeys = 100}};
  for (int key = 0; key < 100; ++key) keyed.consume(key, key == 42 ? 3 : 5);
  CHECK(keyed.peek(100).allowed);
  CHECK(keyed.evictions() == 0);
  CHECK(keyed.consume(100, 10));
  CHECK(keyed.available(42) == 10);

  for (int key = 0; key < 100; ++key) keyed.consume(key, key == 42 ? 0 : 1);
  CHECK(keyed.decide(101).reason == Reason::TableFull);
  keyed.refund(7);
  CHECK(keyed.consume(101));
  CHECK(keyed.evictions() == 2);
}

TEST_CASE("a flood of heavy keys does not free a key that is nearly spent") {
  const std::size_t maxKeys = GENERATE(100U, 20'000U);
  ByNumber keyed{Policy::parse("100/h"), {.maxKeys = maxKeys}};
  REQUIRE(keyed.consume(-1, 98));
  for (std::int64_t key = 0; key < 30'000; ++key) keyed.consume(key, 99);
  CHECK(keyed.available(-1) == 2);
  CHECK(keyed.evictions() == 0);
}

TEST_CASE("a key is weighed by the policy that it was charged under") {
  ByNumber keyed{Policy::parse("1000/h"), {.maxKeys = 1}};
  REQUIRE(keyed.with(Policy::parse("10/h")).consume(1, 10));
  CHECK(keyed.decide(2).reason == Reason::TableFull);
}

TEST_CASE("a large table that is full lets newcomers in again after a flood") {
  const WhenFull whenFull = GENERATE(WhenFull::Evict, WhenFull::Refuse);
  ByNumber keyed{Policy::parse("2/s"), {.maxKeys = 20'000, .whenFull = whenFull}};
  for (int key = 0; key < 20'000; ++key) keyed.consume(key);
  for (int key = 0; key < 20'000; ++key) keyed.charge(key, 10);
  keyed.clock().advance(1s);
  CHECK(admittedOf(5000, keyed, -1) == 0);
  keyed.clock().advance(5s);
  CHECK(keyed.consume(-1));
}

TEST_CASE("a full table refuses newcomers only while no key is at rest") {
  ByNumber keyed{GENERATE(from_range(allPolicies("10/s"))), {.maxKeys = 5000, .whenFull = WhenFull::Refuse}};
  for (int key = 0; key < 5000; ++key) keyed.blockFor(key, key == 1234 ? 1min : 60min);
  const Decision refusal = keyed.decide(-1);
  CHECK(refusal.reason == Reason::TableFull);
  CHECK(refusal.retryAfter > 0s);
  CHECK(refusal.retryAfter != never);
  CHECK(keyed.peek(-1) == refusal);
  CHECK(decideAll(need(keyed, -1)) == refusal);
  CHECK_FALSE(keyed.charge(-1));
  CHECK(keyed.consume(-1, 0));

  keyed.clock().advance(1min);
  CHECK(decideAll(need(keyed, -1), need(keyed, -2)).reason == Reason::TableFull);
  CHECK(keyed.consume(-1));
  CHECK_FALSE(keyed.consume(-2));
  keyed.reset(77);
  CHECK(keyed.consume(-2));
  CHECK(keyed.size() == 5000);
}

TEST_CASE("a waiter gets in when the table has room again") {
  ByNumber keyed{Policy::parse("1/10s"), ManualClock::autoAdvancing(), {.maxKeys = 1, .whenFull = WhenFull::Refuse}};
  keyed.wait(1);
  keyed.wait(2);
  waitAll(need(keyed, 3));
  CHECK(timeOf(keyed.clock()) == 20s);
}

TEST_CASE("endless churn keeps memory flat") {
  const Policy policy = GENERATE(from_range(allPolicies("1/ms")));
  const int inUse = GENERATE(20, 2000);
  const Allocations start = Allocations::soFar();
  ByNumber keyed{policy};
  std::size_t mostKeys = 0;
  for (int key = 0; key < 40'000; ++key, keyed.clock().advance(1'000'000ns / inUse)) {
    key % 16 == 0 ? keyed.blockFor(key, 1ms) : keyed.consume(key);
    mostKeys = std::max(mostKeys, keyed.size());
  }
  const std::int64_t bytes = Allocations::soFar().liveBytes - start.liveBytes;
  CHECK(mostKeys <= static_cast<std::size_t>(4 * inUse + 128));  // so many may come before a sweep has gone round
  CHECK(bytes < 300'000 + 400 * inUse);
}

TEST_CASE("traffic on one key clears away the others, and their memory") {
  const Allocations start = Allocations::soFar();
  ByNumber keyed{Policy::parse("10/s")};
  for (int key = 0; key < 200'000; ++key) keyed.consume(key);
  const std::int64_t full = Allocations::soFar().liveBytes - start.liveBytes;
  keyed.clock().advance(1s);
  admittedOf(20'000, keyed, 0);
  const std::int64_t idle = Allocations::soFar().liveBytes - start.liveBytes;
  CHECK(keyed.size() == 1);
  CHECK(full > 32 * 200'000L);
  CHECK(full <= 56 * 200'000L);
  CHECK(idle < 150'000);
}

TEST_CASE("keys that come back are kept while they rest, and go when they stay away") {
  ByNumber keyed{Policy::parse("1000/s"), {.maxKeys = 5000, .whenFull = WhenFull::Refuse}};
  const auto callEach = [&](int first) {
    int admitted = 0;
    for (int key = first; key < first + 5000; ++key, keyed.clock().advance(200us))
      admitted += admittedOf(1, keyed, key);
    return admitted;
  };
  for (int round = 0; round < 3; ++round) callEach(0);
  const Allocations before = Allocations::soFar();
  for (int round = 0; round < 20; ++round) callEach(0);
  const std::int64_t calls = Allocations::soFar().calls - before.calls;
  CHECK(calls == 0);
  CHECK(keyed.size() == 5000);

  SECTION("a full table gives them up at once") { CHECK(callEach(5000) == 5000); }
  SECTION("so does sweep") {
    keyed.clock().advance(1ms);
    keyed.sweep();
    CHECK(keyed.size() == 0);
  }
  SECTION("other traffic clears them away") {
    keyed.clock().advance(13s);
    admittedOf(5000, keyed, 0);
    CHECK(keyed.size() == 1);
  }
}

TEST_CASE("a call under a plan, and a decision on a list, allocate nothing") {
  ByNumber keyed{Policy::parse("100/s")};
  TokenBucket site{100};
  const Policy plan = Policy::parse("500/s");
  keyed.with(plan).consume(1);
  keyed.consume(2);
  const Allocations before = Allocations::soFar();
  const bool planned = keyed.with(plan).decide(1).allowed;
  const bool together = decideAll(need(site), need(keyed, 2)).allowed;
  const std::int64_t calls = Allocations::soFar().calls - before.calls;
  CHECK(planned);
  CHECK(together);
  CHECK(calls == 0);
}

TEST_CASE("only a key with an open ticket pays for its record") {
  ByNumber keyed{Policy::parse("100/s")};
  for (int key = 0; key < 20'000; ++key) keyed.consume(key);
  const Allocations before = Allocations::soFar();
  for (int key = 0; key < 20'000; ++key) static_cast<void>(takeAll(need(keyed, key)));
  const std::int64_t kept = Allocations::soFar().liveBytes - before.liveBytes;
  CHECK(kept < 256'000);  // at most an empty table in each shard
}

TEST_CASE("finding a key allocates nothing") {
  KeyedLimiter<std::string, ManualClock> keyed{Policy::parse("100/s")};
  const std::string key(200, 'k');
  keyed.consume(key);
  const Allocations before = Allocations::soFar();
  const int admitted = admittedOf(500, keyed, key.c_str());
  const std::int64_t calls = Allocations::soFar().calls - before.calls;
  CHECK(admitted == 99);
  CHECK(calls == 0);
}
