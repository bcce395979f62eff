#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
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

/// IPv6 has many spellings of one address, and host names have two cases.
inline std::string clientName(std::string_view client, int ipv6Prefix) {
  const bool isBareIpv4 = std::all_of(client.begin(), client.end(), [](char c) { return isDigit(c) || c == '.'; });
  if (isBareIpv4) return std::string{client};
  return ratekit::http::addressKey(client, ipv6Prefix).value_or(text::lowercase(client));
}

inline KeyedTraffic readKeyedTraffic(LogReader& log, KeyBy keyBy, int ipv6Prefix) {
  KeyedTraffic traffic;
  Names paths;
  // Clients are numbered a batch at a time, in one loop where the cache misses overlap.
  constexpr std::size_t batchSize = 256;
  std::vector<std::string> batch;
  const auto numberBatch = [&] {
    auto request = traffic.requests.end() - std::ssize(batch);
    for (const std::string& client : batch) traffic.clients.prefetch(client);
    for (const std::string& client : batch) {
      request->client = traffic.clients.idOf(client);
      if (keyBy == KeyBy::Ip) request->key = request->client;
      ++request;
    }
    batch.clear();
  };

  while (const LogLine* line = log.next()) {
    if (line->forwardsForAnother(line->client))
      log.note("X-Forwarded-For names another client; only --config with trusted-proxies follows it");
    if (keyBy == KeyBy::Path && line->target.empty()) log.note("requests without a path share one limit");
    const std::uint32_t key = keyBy == KeyBy::Path ? paths.idOf(line->target.substr(0, line->target.find('?'))) : 0;
    traffic.requests.push_back({line->time, 0, key});
    batch.push_back(clientName(line->client, ipv6Prefix));
    if (batch.size() == batchSize) numberBatch();
  }
  numberBatch();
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
