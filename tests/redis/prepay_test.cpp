#include <sys/wait.h>

#include "support/catch.hpp"
#include "support/limiters.hpp"
#include "support/redis_link.hpp"

namespace {

struct Prepaying {
  redis::Limiter limiterOf(const Policy& policy, std::int64_t prepay = 100) {
    redis::Options options = RedisLink::options();
    options.prepay = prepay;
    return {link, policy, clock, options};
  }

  /// As another process sees it.
  std::int64_t leftInRedis(const Policy& policy) { return limiterOf(policy, 0).available("k"); }

  static std::vector<Policy> policies() {
    return {Policy::parse("1000/366d"), Policy::parse("fixed-window 1000/h"), Policy::parse("sliding-log 1000/h"),
            Policy::parse("sliding-counter 1000/h"), Policy::parse("calendar 1000/day")};
  }

  RedisLink link;
  ManualClock clock;
};

}  // namespace

TEST_CASE_METHOD(Prepaying, "a batch that is on its way does not outlast this process's block or charge") {
  const Policy policy = GENERATE(from_range(policies()));
  const redis::Limiter hot = limiterOf(policy);
  REQUIRE(admittedOf(7, hot, "k") == 7);  // which spends batches of 1, 2 and 4
  SECTION("a block") {
    link.beforeNextReply = [&] { REQUIRE(hot.blockFor("k", 1h)); };
  }
  SECTION("a block under another plan") {
    link.beforeNextReply = [&] { REQUIRE(hot.with(Policy::parse("5/s")).blockFor("k", 1h)); };
  }
  SECTION("a charge") {
    link.beforeNextReply = [&] { REQUIRE(hot.charge("k", 1000)); };
  }
  REQUIRE(hot.consume("k"));
  REQUIRE_FALSE(link.beforeNextReply);
  CHECK(admittedOf(20, hot, "k") == 0);
}

TEST_CASE_METHOD(Prepaying, "a batch that overtakes a block is not used, and goes back") {
  const Policy policy = GENERATE(from_range(policies()));
  const redis::Limiter hot = limiterOf(policy);
  REQUIRE(admittedOf(7, hot, "k") == 7);
  link.beforeNextCall = [&] { REQUIRE(hot.consume("k")); };
  REQUIRE(hot.blockFor("k", 1h));
  CHECK(admittedOf(20, hot, "k") == 0);
  REQUIRE(hot.unblock("k"));
  CHECK(leftInRedis(policy) == 992);
}

TEST_CASE_METHOD(Prepaying, "a batch from before a reset does not add to the fresh allowance") {
  const redis::Limiter hot = limiterOf(GENERATE(from_range(policies())));
  REQUIRE(admittedOf(7, hot, "k") == 7);
  link.beforeNextReply = [&] { REQUIRE(hot.reset("k")); };
  REQUIRE(hot.consume("k"));
  CHECK(admittedOf(1100, hot, "k") == 1000);
}

TEST_CASE_METHOD(Prepaying, "lists that another limit refuses cost a prepaid key nothing") {
  const Policy policy = GENERATE(from_range(policies()));
  {
    const redis::Limiter hot = limiterOf(policy);
    TokenBucket empty{1, Rate{}, InitialTokens{0}};
    REQUIRE(admittedOf(71, hot, "k") == 71);
    int admitted = 0;
    for (int i = 0; i < 2000; ++i) admitted += decideAll(need(hot, "k"), need(empty)) ? 1 : 0;
    REQUIRE(admitted == 0);
    CHECK(hot.peek("k").remaining == 928);
    CHECK(hot.available("k") == 929);
    CHECK(hot.peek("k", 0).remaining == 929);
  }
  CHECK(leftInRedis(policy) == 929);
}

TEST_CASE_METHOD(Prepaying, "a refused list's take comes back though its batch has been replaced") {
  const Policy policy = GENERATE(from_range(policies()));
  {
    const redis::Limiter hot = limiterOf(policy);
    const redis::Limiter spent{link, Policy::parse("1/h"), clock, patient("spent")};
    REQUIRE(spent.consume("k"));
    REQUIRE(admittedOf(71, hot, "k") == 71);
    std::int64_t meanwhile = 0;
    SECTION("by another batch") { meanwhile = 60; }
    SECTION("by none") { meanwhile = 200; }
    link.beforeNextReply = [&] { REQUIRE(hot.consume("k", meanwhile)); };
    REQUIRE_FALSE(decideAll(need(hot, "k", 5), need(spent, "k")));
    REQUIRE(hot.refund("k", meanwhile));
  }
  CHECK(leftInRedis(policy) == 929);
}

TEST_CASE_METHOD(Prepaying, "what is left of this process's batch does not count as used") {
  const Policy policy = GENERATE(from_range(policies()));
  const redis::Limiter hot = limiterOf(policy);
  REQUIRE(admittedOf(71, hot, "k") == 71);
  REQUIRE(leftInRedis(policy) < 929);
  SECTION("by usage") { CHECK(hot.usage("k").value().used == 71); }
  SECTION("by a peek for more than the batch") { CHECK(hot.peek("k", 929).allowed); }
  SECTION("once the batch has ended") {
    clock.advance(1s);
    CHECK(hot.available("k") == 929);
  }
}

TEST_CASE_METHOD(Prepaying, "a hot key gets and keeps its batches among more one-off keys than there are accounts") {
  const redis::Limiter hot = limiterOf(Policy::parse("100000/h"));
  const auto callsFor = [&](int takes, const std::string& key) {
    link.calls = 0;
    REQUIRE(admittedOf(takes, hot, key) == takes);
    return link.calls;
  };
  callsFor(130, "early");
  callsFor(1, "!first");
  // An account is opened before Redis is asked, so the flood needs no server.
  link.state = RedisLink::State::Down;
  for (int i = 0; i < 21'000; ++i) hot.consume(std::to_string(i));
  link.state = RedisLink::State::Up;
  CHECK(callsFor(50, "early") == 0);
  CHECK(callsFor(500, "late") < 20);
  CHECK(callsFor(2, "!first") == 2);  // had its first call been remembered, the second would bring a batch
}

#ifdef RATEKIT_TEST_CAN_FORK
TEST_CASE_METHOD(Prepaying, "a forked child neither spends nor gives back its parent's batch") {
  const Policy policy = Policy::parse("fixed-window 1000/h");
  std::optional hot{limiterOf(policy)};
  REQUIRE(admittedOf(71, *hot, "k") == 71);
  const std::int64_t left = leftInRedis(policy);
  const int takes = GENERATE(0, 10);
  const pid_t child = fork();
  if (child == 0) {
    const int admitted = admittedOf(takes, *hot, "k");
    hot.reset();
    _exit(admitted);
  }
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  REQUIRE(WIFEXITED(status));
  CHECK(WEXITSTATUS(status) == takes);
  CHECK(leftInRedis(policy) == left - takes);
  hot.reset();
  CHECK(leftInRedis(policy) == 929 - takes);
}
#endif
