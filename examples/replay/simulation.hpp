#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <ratekit/keyed_limiter.hpp>

#include "progress.hpp"
#include "traffic.hpp"

namespace replay {

struct Tally {
  std::int64_t admitted = 0;
  std::int64_t refused = 0;

  void count(bool allowed) { ++(allowed ? admitted : refused); }
  [[nodiscard]] std::int64_t total() const { return admitted + refused; }
};

struct ClientTally : Tally {
  std::string client;
};

/// What one policy would have done.
struct Outcome : Tally {
  ratekit::Policy policy;
  std::size_t clientsAffected = 0;
  std::vector<ClientTally> refusedMost{};
  std::chrono::seconds step{};
  std::vector<Tally> timeline{};  // one for each step, from the first request
};

/// The shortest round length that cuts `span` into at most 200 steps.
inline std::chrono::seconds stepFor(std::chrono::seconds span) {
  for (const int step : {1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21'600}) {
    if (span.count() / step < 200) return std::chrono::seconds{step};
  }
  return std::chrono::floor<std::chrono::days>(span / 200) + std::chrono::days{1};
}

inline Outcome simulate(const Traffic& traffic, const ratekit::Policy& policy) {
  constexpr std::size_t clientsShown = 5;
  struct LogClock {
    std::chrono::sys_seconds time;
    [[nodiscard]] std::chrono::sys_seconds now() const { return time; }
  };

  LogClock clock{traffic.requests.front().time};
  const auto start = clock.time;
  const auto span = traffic.requests.back().time - start;
  Outcome outcome{{}, policy};
  outcome.step = stepFor(span);
  outcome.timeline.resize(static_cast<std::size_t>(span / outcome.step) + 1);

  ratekit::KeyedLimiter<std::uint32_t, std::reference_wrapper<LogClock>> limiter{
      policy, std::ref(clock), {.maxKeys = SIZE_MAX}};
  std::vector<Tally> clients(traffic.clients.size());
  Progress progress{policy.toString()};
  for (const Request& request : traffic.requests) {
    clock.time = request.time;
    const bool allowed = limiter.consume(request.key);
    outcome.count(allowed);
    clients[request.client].count(allowed);
    outcome.timeline[static_cast<std::size_t>((request.time - start) / outcome.step)].count(allowed);
    progress.tick();
  }

  for (std::size_t id = 0; id < clients.size(); ++id) {
    if (clients[id].refused > 0) outcome.refusedMost.push_back({clients[id], traffic.clients[id]});
  }
  auto& most = outcome.refusedMost;
  outcome.clientsAffected = most.size();
  const auto shown = most.begin() + static_cast<std::ptrdiff_t>(std::min(clientsShown, most.size()));
  std::partial_sort(most.begin(), shown, most.end(), [](const ClientTally& a, const ClientTally& b) {
    return a.refused != b.refused ? a.refused > b.refused : a.client < b.client;
  });
  most.erase(shown, most.end());
  return outcome;
}

}  // namespace replay
