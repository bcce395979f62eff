#include "support/catch.hpp"
#include "support/limiters.hpp"
#include "support/redis_link.hpp"

namespace {

struct SettlingAgain {
  using State = RedisLink::State;

  redis::Limiter limiterOf(const Policy& policy, redis::OnFailure mode = redis::OnFailure::Closed) {
    return {link, policy, clock, RedisLink::options(mode)};
  }

  RedisLink link;
  ManualClock clock;
};

}  // namespace

TEST_CASE_METHOD(SettlingAgain, "a settlement that was not sent can be made again") {
  using redis::OnFailure;
  const redis::Limiter limiter = limiterOf(GENERATE(from_range(allPolicies("1000/h"))),
                                           GENERATE(OnFailure::Open, OnFailure::Closed, OnFailure::Local));
  for (const int cost : {900, 3}) {
    const std::string key = std::to_string(cost);
    Ticket ticket = takeAll(need(limiter, key, 10));
    link.state = State::Down;
    CHECK_FALSE(ticket.settle(0, cost));
    CHECK_FALSE(ticket.isSettled(0));
    link.state = State::Up;
    CHECK(ticket.settle(0, cost));
    CHECK(ticket.isSettled(0));
    CHECK(limiter.available(key) == 1000 - cost);
  }
}

TEST_CASE_METHOD(SettlingAgain, "a settlement that may have run is not repeated") {
  const redis::Limiter limiter = limiterOf(Policy::parse("1000/h"));
  const int cost = GENERATE(900, 3);
  Ticket ticket = takeAll(need(limiter, "k", 10));
  link.state = State::LosesReplies;
  CHECK_FALSE(ticket.settle(0, cost));
  link.state = State::Up;
  CHECK(ticket.isSettled(0));
  CHECK_COMPLAINS("already settled", ticket.settle(0, cost));
  CHECK(ticket.cancel());
  CHECK(limiter.available("k") == 1000 - cost);
}

TEST_CASE_METHOD(SettlingAgain, "a second cancel gives back only what the first did not") {
  const Policy policy = GENERATE(from_range(allPolicies("1000/h")));
  const redis::Limiter limiter = limiterOf(policy);
  PolicyLimiter local{policy, clock};
  Ticket ticket = takeAll(need(limiter, "k", 10), need(local, 10), need(limiter, "k", 20));
  REQUIRE(decideAll(need(limiter, "k", 100), need(local, 100)));
  link.state = State::Down;
  CHECK_FALSE(ticket.cancel());
  CHECK_FALSE(ticket.isSettled(0));
  CHECK(ticket.isSettled(1));
  CHECK_FALSE(ticket.isSettled(2));
  link.state = State::Up;
  CHECK(ticket.cancel());
  CHECK(limiter.available("k") == 900);
  CHECK(local.available() == 900);
  CHECK_COMPLAINS("isSettled was given the index 3", ticket.isSettled(3));
}

TEST_CASE_METHOD(SettlingAgain, "cancel leaves a need whose cost was told, though Redis did not get it") {
  const redis::Limiter limiter = limiterOf(Policy::parse("1000/h"));
  Ticket ticket = takeAll(need(limiter, "k", 10));
  link.state = State::Down;
  REQUIRE_FALSE(ticket.settle(0, 900));
  link.state = State::Up;
  ticket.cancel();
  CHECK(limiter.available("k") == 990);
  CHECK(ticket.settle(0, 900));
  CHECK(limiter.available("k") == 100);
}

TEST_CASE_METHOD(SettlingAgain, "attempts to settle charge the local stand-in once") {
  const redis::Limiter limiter = limiterOf(Policy::parse("1000/h"), redis::OnFailure::Local);
  Ticket ticket = takeAll(need(limiter, "k", 10));
  link.state = State::Down;
  for (const int cost : {300, 300, 400, 400}) REQUIRE_FALSE(ticket.settle(0, cost));
  CHECK(limiter.available("k") == 610);
  link.state = State::Up;
  CHECK(ticket.settle(0, 400));
  CHECK(limiter.available("k") == 600);
}

TEST_CASE_METHOD(SettlingAgain, "what the local stand-in granted, it gets back once") {
  const redis::Limiter limiter = limiterOf(Policy::parse("fixed-window 1000/h"), redis::OnFailure::Local);
  link.state = State::Down;
  Ticket ticket = takeAll(need(limiter, "k", 10));
  const Ticket other = takeAll(need(limiter, "k", 100));
  ticket.cancel();
  CHECK(ticket.isSettled(0));
  ticket.cancel();
  CHECK(limiter.available("k") == 900);
}

TEST_CASE_METHOD(SettlingAgain, "in Redis too, a settlement above its estimate leaves other tickets their due") {
  const redis::Limiter limiter = limiterOf(GENERATE(Policy::parse("10/min"), Policy::parse("leaky-bucket 10/min")));
  Ticket a = takeAll(need(limiter, "k", 1));
  Ticket b = takeAll(need(limiter, "k", 5));
  REQUIRE(a.settle(0, 5));
  clock.advance(36s);
  REQUIRE(b.cancel());
  CHECK(limiter.available("k") == 10);
}
