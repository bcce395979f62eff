// Prints the manual's tables of an AdaptiveLimiter in simulation: the worst figures over several seeds.
// Fails if a scenario with Poisson arrivals is outside its bounds.

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "../tests/permits/simulation.hpp"

namespace {

using namespace simulation;

constexpr unsigned seeds = 20;

std::vector<Figures> worstOf(const Scenario& scenario) {
  std::vector<Figures> worst(scenario.phases.size(), {.goodput = 1});
  for (unsigned seed = 1; seed <= seeds; ++seed) {
    Server server{seed};
    for (std::size_t i = 0; i < worst.size(); ++i) {
      const Figures run = server.run(scenario.phases[i]);
      worst[i] = {std::min(worst[i].goodput, run.goodput), std::max(worst[i].mean, run.mean),
                  std::max(worst[i].p99, run.p99),         std::max(worst[i].rampUp, run.rampUp),
                  std::max(worst[i].refused, run.refused), std::max(worst[i].recovery, run.recovery)};
    }
  }
  return worst;
}

/// True if every phase is within the bounds.
bool report(const Scenario& scenario) {
  const std::vector<Figures> worst = worstOf(scenario);
  bool holds = true;
  for (std::size_t i = 0; i < worst.size(); ++i) {
    const Phase& phase = scenario.phases[i];
    const Figures& figures = worst[i];
    std::printf("| %s | %s | %.0f ms | %.0f | %.0f s | %.1f%% | %.2f | %.2f | %.0f s |\n",
                i == 0 ? scenario.name.c_str() : "then",
                phase.workers == unbounded ? "unbounded" : std::to_string(phase.workers).c_str(), phase.service * 1000,
                phase.offered, phase.length, figures.goodput * 100, figures.mean, figures.p99, figures.rampUp);
    holds = holds && figures.goodput >= (phase.offered < phase.capacity() ? 0.99 : 0.9) && figures.mean <= 2 &&
            figures.p99 <= 2 && (scenario.name != "large" || figures.rampUp <= 5);
  }
  return holds;
}

/// True if the last phase is within the bounds.
bool reportRecovery(const Scenario& scenario) {
  const Phase& load = scenario.phases.back();
  const Figures figures = worstOf(scenario).back();
  std::printf("| %s | %.0f | %.0f ms | %.1f%% | %.0f s |\n", scenario.name.c_str(), load.offered, load.service * 1000,
              figures.refused * 100, figures.recovery);
  return figures.refused <= 0.05 && figures.recovery <= 30;
}

}  // namespace

int main() {
  std::puts("| Scenario | Workers | Service | Offered a second | For | Goodput | Mean | p99 | At 90% after |");
  std::puts("|---|---|---|---|---|---|---|---|---|");
  bool holds = true;
  for (const Scenario& scenario : steadyScenarios()) holds = report(scenario) && holds;
  report({"light, bursts of 10", {{12, 0.05, 100, 300, 10}}});
  report({"light, bursts of 50", {{12, 0.05, 100, 300, 50}}});
  report({"overloaded, bursts of 10", {{12, 0.05, 1000, 300, 10}}});
  report({"overloaded, bursts of 50", {{12, 0.05, 1000, 300, 50}}});
  report({"never overloaded, bursts of 50", {{unbounded, 0.05, 500, 300, 50}}});
  report({"one worker", {{1, 0.05, 100, 600}}});

  std::puts("\n| Before the load | Calls a second | Service | Refused | 90% admitted from |");
  std::puts("|---|---|---|---|---|");
  for (const Scenario& scenario : recoveryScenarios()) holds = reportRecovery(scenario) && holds;
  const Phase someFail{.workers = 32, .service = 0.3, .offered = 20, .length = 60, .failing = 0.3};
  reportRecovery(
      {"a minute of the load, then one in which 30% fail", {{32, 0.3, 20, 60}, someFail, {32, 0.3, 20, 300}}});
  reportRecovery({"ten minutes of health checks, before little traffic", {{32, quickTime, 1, 600}, {32, 0.6, 2, 300}}});
  return holds ? 0 : 1;
}
