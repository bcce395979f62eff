#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include <ratekit/clock/any_clock.hpp>
#include <ratekit/http/keys.hpp>
#include <ratekit/keyed_limiter.hpp>

#include "../support/text.hpp"
#include "log_reader.hpp"
#include "names.hpp"
#include "outcome.hpp"
#include "progress.hpp"

// Tries each --policy by itself on a log.

namespace replay {

enum class KeyBy { Ip, Path, All };

struct KeyedTraffic {
  struct Request {
    Time time;
    std::uint32_t client;
    std::uint32_t key;
  };

  std::vector<Request> requests;  // by time, and at one time in the log's order
  Names clients;

  [[nodiscard]] Period period() const { return {requests.front().time, requests.back().time}; }
};

inline KeyedTraffic readKeyedTraffic(LogReader& log, KeyBy keyBy, int ipv6Prefix) {
  KeyedTraffic traffic;
  Names paths;
  while (const LogLine* line = log.next()) {
    if (line->forwardsForAnother(line->client))
      log.note("X-Forwarded-For names another client; only --config with trusted-proxies follows it");
    const auto address = ratekit::http::addressKey(line->client, ipv6Prefix);
    const std::uint32_t client = traffic.clients.idOf(address ? *address : text::lowercase(line->client));
    std::uint32_t key = keyBy == KeyBy::Ip ? client : 0;
    if (keyBy == KeyBy::Path) {
      if (line->target.empty()) log.note("requests without a path share one limit");
      key = paths.idOf(line->target.substr(0, line->target.find('?')));
    }
    traffic.requests.push_back({line->time, client, key});
  }
  std::stable_sort(traffic.requests.begin(), traffic.requests.end(),
                   [](const auto& a, const auto& b) { return a.time < b.time; });
  return traffic;
}

inline Outcome replayPolicy(const KeyedTraffic& traffic, const ratekit::Policy& policy) {
  struct LogClock {
    Time time;
    [[nodiscard]] Time now() const { return time; }
  };

  LogClock clock{traffic.period().first};
  // The middleware has a limiter of these types too, which saves compiling another.
  ratekit::KeyedLimiter<std::uint64_t, ratekit::AnyClock> limiter{
      policy, ratekit::AnyClock{std::ref(clock)}, {.maxKeys = SIZE_MAX}};
  Recorder recorder{traffic.period(), traffic.clients};
  Progress progress{policy.toString()};
  for (const KeyedTraffic::Request& request : traffic.requests) {
    clock.time = request.time;
    recorder.record(request.time, request.client, limiter.consume(request.key) ? Fate::Admitted : Fate::Refused);
    progress.tick();
  }
  return recorder.outcome(policy.toString());
}

inline Results replayPolicies(const KeyedTraffic& traffic, std::span<const ratekit::Policy> policies) {
  Results results{traffic.requests.size(), traffic.clients.size(), traffic.period()};
  for (const ratekit::Policy& policy : policies) results.outcomes.push_back(replayPolicy(traffic, policy));
  return results;
}

}  // namespace replay
