#include <ratekit/adaptive_limiter.hpp>

#include "simulation.hpp"
#include "support/catch.hpp"
#include "support/waiting.hpp"

// bench/adaptive_simulation.cpp runs these at full length, with many seeds.
TEST_CASE("an adaptive limit keeps goodput high and latency low") {
  for (const simulation::Scenario& scenario : simulation::steadyScenarios()) {
    simulation::Server server{1};
    for (simulation::Phase phase : scenario.phases) {
      phase.length = std::min(phase.length, std::max(60'000 / phase.offered, 5.0));
      const simulation::Figures figures = server.run(phase);
      CAPTURE(scenario.name, phase.workers, phase.service);
      CHECK(figures.goodput >= (phase.offered < phase.capacity() ? 0.99 : 0.9));
      CHECK(figures.mean <= 2);
      CHECK(figures.p99 <= 2);
    }
  }
}

TEST_CASE("an adaptive limit starts within its bounds") {
  CHECK(AdaptiveLimiter{}.limit() == 20);
  CHECK(AdaptiveLimiter{{.max = 8}}.limit() == 8);
  CHECK(AdaptiveLimiter{{.min = 50}}.limit() == 50);
  CHECK(AdaptiveLimiter{{.initial = 3}}.limit() == 3);
}

TEST_CASE("dropped permits lower an adaptive limit, and ignored ones teach it nothing") {
  ManualClock clock;
  AdaptiveLimiter guard{{.initial = 20, .min = 2, .max = 100}, clock};
  const auto rounds = [&](std::chrono::milliseconds latency, void (Permit::*end)()) {
    for (int ended = 0; ended < 3000;) {
      std::vector<Permit> permits;
      while (Permit permit = guard.tryAcquire()) permits.push_back(std::move(permit));
      clock.advance(latency);
      ended += static_cast<int>(permits.size());
      for (Permit& permit : permits) (permit.*end)();
    }
  };
  rounds(5s, &Permit::ignore);
  CHECK(guard.limit() == 20);
  rounds(10ms, &Permit::drop);
  CHECK(guard.limit() == 2);
  rounds(10ms, &Permit::release);
  CHECK(guard.limit() == 100);
}

TEST_CASE("an adaptive limit that nobody reaches stays where it is") {
  ManualClock clock;
  AdaptiveLimiter guard{clock};
  for (int i = 0; i < 1000; ++i) {
    const Permit permit = guard.tryAcquire();
    clock.advance(10ms);
  }
  CHECK(guard.limit() == 20);
}

TEST_CASE("raising an adaptive limit serves its waiters") {
  ManualClock clock;
  AdaptiveLimiter guard{{.initial = 1}, clock};
  const Permit held = guard.tryAcquire();
  auto waiter = asleep(clock, 1, [&] { return guard.acquire(); });
  guard.setLimit(2);
  CHECK(waiter.get());
}
