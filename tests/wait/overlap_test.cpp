#include <deque>
#include <list>

#include <ratekit/ratekit.hpp>

#include "support/catch.hpp"
#include "support/dice.hpp"
#include "support/limiters.hpp"

namespace {

/// A waiter that the test steps by hand, so that any number can wait on one thread and in one known order.
struct Stepped final : detail::Signal {
  explicit Stepped(std::vector<Need> needs) : list{std::move(needs)} { raise(); }
  void notify() override {}

  detail::NeedList list;
  detail::QueueEntries entries{list.operations()};
  detail::Waiter waiter{list.operations(), entries.items(), {}, *this};
  std::int64_t alarm = detail::forever;
  std::vector<std::int64_t> costs;  // by limit
};

struct Crowd {
  /// Steps those who are due or were woken, until all sleep. Returns how many steps that took.
  int settle() {
    int steps = 0;
    for (int before = -1; std::exchange(before, steps) != steps;) {
      waiters.remove_if([&](Stepped& one) {
        if (!one.raised() && one.alarm > timeOf(clock).count()) return false;
        ++steps;
        const detail::Waiter::Next next = one.waiter.step();
        one.alarm = next.alarm.own;
        return next.action == detail::Waiter::Next::Action::Nothing;
      });
    }
    return steps;
  }

  ManualClock clock;
  std::deque<PolicyLimiter<ManualClock>> limits;
  std::list<Stepped> waiters;
};

}  // namespace

TEST_CASE("nobody waits while there is room for them and all before them, and all get through") {
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    Dice dice{seed};
    Crowd crowd;
    for (int i = 0; i < 4; ++i) {
      Settings settings{dice.kind(), 1 + dice.upTo(9), 1 + dice.upTo(300), 1 + dice.upTo(5), 0};
      settings.delayAfter = settings.limit;  // a waiter in a delay has been admitted
      crowd.limits.emplace_back(policyOf(settings), crowd.clock);
    }
    for (int step = 0; step < 80; ++step) {
      CAPTURE(seed, step);
      auto& someLimit = crowd.limits[static_cast<std::size_t>(dice.upTo(3))];
      const std::int64_t action = dice.upTo(11);
      if (action < 5) {
        std::vector<Need> needs;
        std::vector<std::int64_t> costs;
        for (auto& limit : crowd.limits) {
          costs.push_back(&limit == &someLimit || dice.oneIn(3) ? 1 + dice.anySize(limit.capacity() - 1) : 0);
          if (costs.back() > 0) needs.push_back(need(limit, costs.back()));
        }
        crowd.waiters.emplace_back(needs).costs = costs;
      }
      if (action == 5) someLimit.refund(dice.upTo(3));
      if (action == 6) someLimit.consume();
      if (action == 7 && !crowd.waiters.empty()) {
        const auto victim = static_cast<int>(dice.upTo(std::ssize(crowd.waiters) - 1));
        std::next(crowd.waiters.begin(), victim)->stop();
      }
      if (action > 7) crowd.clock.advance(1ns * dice.anySize(200));
      crowd.settle();

      std::array<std::int64_t, 4> wanted{};
      for (const Stepped& one : crowd.waiters) {
        bool lacksRoom = false;
        for (std::size_t i = 0; i < wanted.size(); ++i) {
          wanted[i] += one.costs[i];
          lacksRoom = lacksRoom || (one.costs[i] > 0 && wanted[i] > crowd.limits[i].available());
        }
        REQUIRE(lacksRoom);
      }
    }
    crowd.clock.advance(1s);
    crowd.settle();
    CAPTURE(seed);
    REQUIRE(crowd.waiters.empty());
  }
}

TEST_CASE("an admission, or a refund that frees nobody, wakes only the next in line") {
  Crowd crowd;
  auto& site = crowd.limits.emplace_back(Policy::parse("1/s capacity=10"), crowd.clock);
  auto& roomy = crowd.limits.emplace_back(Policy::parse("sliding-log 1000000/s"), crowd.clock);
  REQUIRE(site.consume(10));
  for (int i = 0; i < 200; ++i) crowd.waiters.emplace_back(std::vector{need(site, 5), need(roomy)});
  crowd.settle();
  site.refund();
  CHECK(crowd.settle() == 1);
  crowd.clock.advance(4s);
  CHECK(crowd.settle() == 2);
  CHECK(crowd.waiters.size() == 199);
}

TEST_CASE("a throttled user's waiters hold only their own share of a limit that all use") {
  Crowd crowd;
  auto& site = crowd.limits.emplace_back(GENERATE(from_range(allPolicies("1000/min"))), crowd.clock);
  auto& user = crowd.limits.emplace_back(Policy::parse("sliding-log 2/min"), crowd.clock);
  REQUIRE(user.consume(2));
  crowd.clock.advance(30s);
  for (int i = 0; i < 2000; ++i) crowd.waiters.emplace_back(std::vector{need(site), need(user)});
  crowd.settle();
  CHECK(site.waitFor(0s, 990));

  TokenBucket dry{3, crowd.clock};
  crowd.waiters.emplace_back(std::vector{need(dry), need(user)});
  crowd.settle();
  CHECK(dry.waitFor(0s, 2));
  CHECK_FALSE(dry.waitFor(0s));
  crowd.waiters.clear();
}
