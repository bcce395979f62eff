#include <atomic>
#include <optional>
#include <random>
#include <stdexcept>
#include <thread>
#include <vector>

#include <ratekit/adaptive_limiter.hpp>
#include <ratekit/concurrency_limiter.hpp>
#include <ratekit/keyed_concurrency_limiter.hpp>

#include "support/catch.hpp"
#include "support/waiting.hpp"

TEST_CASE("permits count against the limit until they are released") {
  ConcurrencyLimiter pool{3};
  Permit two = pool.tryAcquire(2);
  CHECK(two.reason() == Reason::Ok);
  CHECK(pool.tryAcquire(2).reason() == Reason::Limited);
  CHECK(pool.tryAcquire());
  CHECK(pool.inFlight() == 2);
  two.release();
  CHECK_FALSE(two);
  CHECK(pool.inFlight() == 0);
}

TEST_CASE("a permit is freed exactly once") {
  ConcurrencyLimiter pool{3};
  const Permit other = pool.tryAcquire();
  SECTION("released again and again") {
    Permit permit = pool.tryAcquire();
    permit.release();
    permit.drop();
    permit.ignore();
  }
  SECTION("moved, and assigned over") {
    Permit first = pool.tryAcquire();
    Permit second = std::move(first);
    second = pool.tryAcquire();
    CHECK(pool.inFlight() == 2);
  }
  SECTION("passed by an exception") {
    const auto work = [&] {
      if (const Permit permit = pool.acquire(2)) throw std::runtime_error{"failed"};
    };
    CHECK_THROWS_AS(work(), std::runtime_error);
  }
  CHECK(pool.inFlight() == 1);
}

TEST_CASE("a permit may outlive its limiter, which ends with the last one") {
  struct Witness {
    std::shared_ptr<int> life;
    static auto now() { return std::chrono::steady_clock::now(); }
  };
  const auto life = std::make_shared<int>();
  std::vector<Permit> permits;
  const auto takeTwo = [&](const auto& limiter, auto... key) {
    for (int i = 0; i < 2; ++i) permits.push_back(limiter.tryAcquire(key...));
  };
  SECTION("single") { takeTwo(ConcurrencyLimiter{2, Witness{life}}); }
  SECTION("adaptive") { takeTwo(AdaptiveLimiter{Witness{life}}); }
  SECTION("keyed") { takeTwo(KeyedConcurrencyLimiter<int>{2, Witness{life}}, 7); }
  permits.pop_back();
  CHECK(life.use_count() == 2);
  permits.pop_back();
  CHECK(life.use_count() == 1);
}

TEST_CASE("a request for permits that can never fit is refused without a wait") {
  const ConcurrencyLimiter pool{2};
  CHECK(pool.acquire(3).reason() == Reason::TooLarge);
  CHECK(pool.acquire(INT64_MAX).reason() == Reason::TooLarge);
  CHECK(pool.acquire(-1).reason() == Reason::Invalid);
  CHECK(pool.acquire(0));
  const KeyedConcurrencyLimiter<std::string> keyed{4, {.total = 2}};
  CHECK(keyed.acquire("a", 3).reason() == Reason::TooLarge);
  CHECK(keyed.acquire(std::string(1025, 'k')).reason() == Reason::Invalid);
  CHECK(keyed.size() == 0);
}

TEST_CASE("bad settings of a limit on work in flight are named") {
  CHECK_COMPLAINS("limit is -1", ConcurrencyLimiter{-1});
  CHECK_COMPLAINS("limit is -2", ConcurrencyLimiter{1}.setLimit(-2));
  CHECK_COMPLAINS("maxQueue is -1", ConcurrencyLimiter{1, {.maxQueue = -1}});
  CHECK_COMPLAINS("total is -1", KeyedConcurrencyLimiter<int>{1, {.total = -1}});
  CHECK_COMPLAINS("min is 0", AdaptiveLimiter{{.min = 0}});
  CHECK_COMPLAINS("max is 4; expected 5", AdaptiveLimiter{{.min = 5, .max = 4}});
  CHECK_COMPLAINS("initial is 9", AdaptiveLimiter{{.initial = 9, .max = 4}});
  CHECK_COMPLAINS("limit is 1001", AdaptiveLimiter{}.setLimit(1001));
}

TEST_CASE("waiters for permits are served in order, and nobody overtakes them") {
  ManualClock clock;
  ConcurrencyLimiter pool{2, {.maxQueue = 3}, clock};
  Permit first = pool.tryAcquire();
  auto large = asleep(clock, 1, [&] { return pool.acquire(2); });
  auto small = asleep(clock, 2, [&] { return pool.acquire(); });
  CHECK_FALSE(pool.tryAcquire());
  CHECK(pool.acquire().reason() == Reason::Limited);  // the queue is full
  first.release();
  CHECK(pool.inFlight() == 2);
  CHECK_FALSE(isDone(small));
  CHECK(large.get());
  CHECK(small.get());
  CHECK(pool.tryAcquire(2));
}

TEST_CASE("a waiter for permits that gives up makes way") {
  ManualClock clock;
  ConcurrencyLimiter pool{2, clock};
  const Permit held = pool.tryAcquire();
  std::future<Permit> large;
  const auto thenSmall = [&](auto giveUp) {
    auto small = asleep(clock, 2, [&] { return pool.acquire(); });
    giveUp();
    CHECK_FALSE(large.get());
    CHECK(small.get());
  };
  SECTION("at its timeout") {
    large = asleep(clock, 1, [&] { return pool.acquireFor(1s, 2); });
    clock.advance(1s - 1ns);
    thenSmall([&] { clock.advance(1ns); });
  }
#if RATEKIT_HAS_STOP_TOKEN
  SECTION("when it is stopped") {
    std::stop_source source;
    large = asleep(clock, 1, [&] { return pool.acquire(source.get_token(), 2); });
    thenSmall([&] { source.request_stop(); });
  }
#endif
  CHECK(pool.inFlight() == 1);
}

TEST_CASE("a lower limit revokes no permit and forgets no holder") {
  ManualClock clock;
  ConcurrencyLimiter pool{3, clock};
  Permit two = pool.tryAcquire(2);
  Permit one = pool.tryAcquire();
  auto small = asleep(clock, 1, [&] { return pool.acquire(); });
  auto large = asleep(clock, 2, [&] { return pool.acquire(2); });
  pool.setLimit(1);
  CHECK(large.get().reason() == Reason::TooLarge);
  CHECK(pool.inFlight() == 3);
  two.release();
  CHECK(pool.inFlight() == 1);
  pool.setLimit(0);
  one.release();
  CHECK(pool.inFlight() == 0);
  pool.setLimit(1);
  CHECK(small.get());
}

TEST_CASE("a tenant at its own limit delays no other, and keeps its turn") {
  ManualClock clock;
  KeyedConcurrencyLimiter<std::string> tenants{1, {.total = 2, .maxQueue = 1}, clock};
  Permit a = tenants.tryAcquire("a");
  auto secondA = asleep(clock, 1, [&] { return tenants.acquire("a"); });
  CHECK_FALSE(tenants.acquire("a"));  // its queue is full
  Permit b = tenants.tryAcquire("b");
  REQUIRE(b);
  auto c = asleep(clock, 2, [&] { return tenants.acquire("c"); });
  SECTION("its own place comes free") {
    a.release();
    CHECK(tenants.inFlight("a") == 1);
    CHECK(tenants.inFlight("c") == 0);
  }
  SECTION("another comes free") {
    b.release();
    CHECK(tenants.inFlight("c") == 1);
    a.release();
  }
  CHECK(secondA.get());
  CHECK(c.get());
}

TEST_CASE("nobody overtakes one who waits for the total, until it times out") {
  ManualClock clock;
  KeyedConcurrencyLimiter<int, ManualClock> tenants{2, {.total = 2}, clock};
  const Permit held = tenants.tryAcquire(1);
  auto large = asleep(clock, 1, [&] { return tenants.acquireFor(2, 1s, 2); });
  CHECK_FALSE(tenants.tryAcquire(3));
  auto small = asleep(clock, 2, [&] { return tenants.acquire(3); });
  clock.advance(1s);
  CHECK_FALSE(large.get());
  CHECK(small.get());
  CHECK(tenants.size() == 1);
}

TEST_CASE("limits on work in flight change for all keys or for one") {
  ManualClock clock;
  KeyedConcurrencyLimiter<std::string> tenants{2, clock};
  Permit held = tenants.tryAcquire("a", 2);
  auto small = asleep(clock, 1, [&] { return tenants.acquire("a"); });
  auto large = asleep(clock, 2, [&] { return tenants.acquire("a", 2); });
  tenants.setLimit(1);
  CHECK(large.get().reason() == Reason::TooLarge);
  tenants.setLimit("a", 3);
  CHECK(small.get());
  held.release();
  CHECK(tenants.limit("a") == 3);
  CHECK(tenants.limit("b") == 1);
  tenants.clearLimit("a");
  CHECK(tenants.size() == 0);
}

#if RATEKIT_HAS_STOP_TOKEN
namespace {

/// The most places held at once, while 8 threads use every verb and move the limit between 2 and 4.
template <class Limiter, class... KeyOf>
std::int64_t mostHeldInRace(Limiter& limiter, KeyOf... keyOf) {
  std::atomic<std::int64_t> held = 0;
  std::vector<std::int64_t> highest(8);
  std::vector<std::stop_source> stops(std::size_t{8} * 400);
  const auto race = [&](unsigned thread) {
    std::minstd_rand random{thread + 1};
    for (unsigned i = 0; i < 400; ++i) {
      const auto n = static_cast<std::int64_t>(1 + random() % 2);
      const auto verb = random() % 4;
      const Permit permit = verb == 0   ? limiter.tryAcquire(keyOf(i)..., n)
                            : verb == 1 ? limiter.acquire(keyOf(i)..., n)
                            : verb == 2 ? limiter.acquireFor(keyOf(i)..., 100us, n)
                                        : limiter.acquire(keyOf(i)..., stops[8 * i + thread].get_token(), n);
      stops[std::size_t{8} * i + random() % 8].request_stop();
      if (i % 16 == 0) limiter.setLimit(2 + random() % 3);
      if (!permit) continue;
      highest[thread] = std::max(highest[thread], held += n);
      std::this_thread::yield();
      held -= n;
    }
  };
  std::vector<std::thread> threads;
  for (unsigned thread = 0; thread < 8; ++thread) threads.emplace_back(race, thread);
  for (std::thread& thread : threads) thread.join();
  CHECK(limiter.inFlight() == 0);
  return *std::max_element(highest.begin(), highest.end());
}

}  // namespace

TEST_CASE("never more is in flight than the limit, with timeouts, stops and setLimit racing") {
  ConcurrencyLimiter pool{4};
  CHECK(mostHeldInRace(pool) <= 4);
  AdaptiveLimiter guard{{.min = 2, .max = 4}};
  CHECK(mostHeldInRace(guard) <= 4);
  KeyedConcurrencyLimiter<unsigned> tenants{4, {.total = 5}};
  CHECK(mostHeldInRace(tenants, [](unsigned /*i*/) { return 0U; }) <= 4);
  CHECK(mostHeldInRace(tenants, [](unsigned i) { return i % 3; }) <= 5);
  CHECK(tenants.size() == 0);
}
#endif
