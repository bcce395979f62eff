#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "http_traffic.hpp"
#include "rule_needs.hpp"

namespace replay {

/// How many of the requests that a rule matched lacked something in the log.
struct Gaps {
  std::int64_t keyedByAddress = 0;
  std::int64_t withoutStatus = 0;
  std::int64_t withoutDuration = 0;
};

/// What the log could not tell about a rule, and what was done in its place.
inline std::vector<std::string> notesOn(const ratekit::http::Rule& rule, const Gaps& gaps, const HttpTraffic& traffic) {
  std::vector<std::string> notes;
  const auto lacks = [&](std::int64_t requests, std::string_view what, std::string_view consequence) {
    if (requests == 0) return;
    notes.push_back("the log has no " + std::string{what} + " for " + std::to_string(requests) + " request(s), which " +
                    std::string{consequence});
  };
  if (hasPath(rule)) {
    lacks(traffic.withoutPath, "path", "are left out");
  } else if (isKeyedLike(rule, ratekit::http::byEndpoint())) {
    lacks(traffic.withoutPath, "path", "count as requests for /");
  }
  if (hasMethod(rule) && !(hasPath(rule) && traffic.withoutMethod == traffic.withoutPath))
    lacks(traffic.withoutMethod, "method", "are left out");
  if (const std::string credential{credentialOf(rule)}; !credential.empty())
    lacks(gaps.keyedByAddress, "value of this rule's " + credential, "are counted by address");
  if (!rule.countStatus.empty()) lacks(gaps.withoutStatus, "status", "are all counted");
  if (limitsInFlight(rule)) {
    lacks(gaps.withoutDuration, "duration", "end at once and so fill no place");
    if (gaps.withoutDuration == 0 && traffic.hasWholeSecondsOnly)
      notes.emplace_back("the log has whole seconds, so the requests of one second overlap more than they did");
  }
  if (rule.plan) notes.emplace_back("a log names no plan, so every request has the rule's own policy");
  if (rule.settles) notes.emplace_back("a log tells no true cost, so every request keeps its estimate");
  return notes;
}

}  // namespace replay
