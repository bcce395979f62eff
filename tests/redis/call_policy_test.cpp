#include <functional>

#include "support/catch.hpp"
#include "support/dice.hpp"
#include "support/limiters.hpp"
#include "support/redis_server.hpp"

namespace {

/// One key, called under any policy, in each store: memory, Redis, and the fallback of a Redis that is down.
struct EveryStore {
  using Decide = std::function<Decision(const Policy&, std::int64_t)>;

  Decide fresh(const Policy& base) {
    const std::string name = std::to_string(++made);
    if (store == 0) {
      return [keyed = std::make_shared<KeyedLimiter<std::string, ManualClock>>(base, clock)](const Policy& policy,
                                                                                             auto n) {
        return policy == keyed->policy() ? keyed->decide("k", n) : keyed->with(policy).decide("k", n);
      };
    }
    const redis::Options local{.name = name, .onFailure = redis::OnFailure::Local, .onError = [](const auto&) {}};
    const redis::Limiter limiter =
        store == 1 ? redis::Limiter{client, base, clock, patient(name)} : redis::Limiter{nobody, base, clock, local};
    return [limiter](const Policy& policy, auto n) { return limiter.with(policy).decide("k", n); };
  }

  const int store = GENERATE(0, 1, 2);
  int made = 0;
  ManualClock clock;
  RedisServer server;
  redis::Client client{server.url()};
  redis::Client nobody{"unix://" + (Scratch{} / "socket")};
};

}  // namespace

TEST_CASE_METHOD(EveryStore, "policies that alternate admit no more than the larger would") {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    Dice dice{seed};
    const Kind kind = dice.kind();
    const auto draw = [&] { return Settings{kind, 1 + dice.upTo(30), 60'000, dice.upTo(9), 0}; };
    const std::array settings{draw(), draw()};
    PolicyLimiter larger{policyOf({kind, std::max(settings[0].limit, settings[1].limit), 60'000,
                                   std::max(settings[0].count, settings[1].count), 0}),
                         clock};
    const Decide decide = fresh(policyOf(settings[0]));
    int admitted = 0;
    for (int step = 0; step < 60; ++step) {
      if (dice.oneIn(3)) clock.advance(1us * dice.upTo(40));
      const Policy policy = policyOf(settings[static_cast<std::size_t>(dice.upTo(1))]);
      const std::int64_t n = step == 0 ? 1 : 1 + dice.anySize(policy.capacity());
      CAPTURE(store, seed, step, policy, n);
      if (!decide(policy, n)) continue;
      ++admitted;
      REQUIRE(larger.consume(n));
    }
    REQUIRE(admitted > 0);
  }
}

TEST_CASE_METHOD(EveryStore, "a change of policy erases nothing, and still takes hold") {
  const Policy small = Policy::parse("100/h");
  const Policy large = Policy::parse("200/h");
  const Decide alternating = fresh(small);
  std::int64_t admitted = 0;
  for (int i = 0; i < 20; ++i) {
    const Policy& policy = i % 2 == 0 ? small : large;
    admitted += alternating(policy, 100) ? 100 : 0;
  }
  CHECK(admitted == 200);

  const Policy vast = Policy::parse("100000/day");
  const Policy slight = Policy::parse("1000/day");
  const Decide shrinking = fresh(vast);
  REQUIRE(shrinking(vast, 100'000));
  const Decision refusal = shrinking(slight, 1);
  CHECK(refusal.retryAfter == 99'001 * 864ms);
  CHECK(shrinking(vast, 0).remaining == 0);
  clock.advance(refusal.retryAfter);
  CHECK(shrinking(slight, 1));
  CHECK(shrinking(slight, 1).retryAfter == 86'400ms);

  const Decide quickening = fresh(small);
  REQUIRE(quickening(small, 100));
  const Policy fast = Policy::parse("3600/h capacity=100");
  CHECK(quickening(fast, 1).retryAfter == 1s);
  clock.advance(1s);
  CHECK(quickening(fast, 1));

  CHECK(quickening(Policy::parse("100/2h"), 100));
  CHECK(quickening(Policy::parse("sliding-log 100/h"), 100));
  CHECK_FALSE(quickening(Policy::parse("100/2h"), 1));
  CHECK_FALSE(quickening(fast, 1));
}
