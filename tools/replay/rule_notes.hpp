#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "http_traffic.hpp"
#include "rule_needs.hpp"

namespace replay {

/// How many of the requests that a rule matched lacked something in the log.
struct Gaps {
  struct Credential {
    std::string kind;
    ratekit::http::KeyGenerator read;
    std::int64_t missing = 0;
  };

  explicit Gaps(const FileRule& rule) {
    for (const std::string& part : rule.keyParts) {
      const std::string kind = KeyPart{part}.credential();
      if (!kind.empty()) credentials.push_back({kind, ratekit::http::parseKey(part)});
    }
  }

  void countCredentials(const ratekit::http::Request& request) {
    for (Credential& credential : credentials) credential.missing += credential.read(request).empty() ? 1 : 0;
  }

  std::vector<Credential> credentials;  // the parts of its key that a client sends
  std::int64_t withoutStatus = 0;
  std::int64_t withoutDuration = 0;
};

/// What the log could not tell about one rule, and what was done in its place.
class RuleNotes {
 public:
  RuleNotes(const FileRule& rule, const Gaps& gaps, const HttpTraffic& traffic) {
    addOnMatching(rule, traffic);
    isMatchInDoubt = !notes.empty();
    addOnKey(rule, gaps, traffic);
    addOnLimit(rule, gaps, traffic);
  }

  std::vector<std::string> notes;
  bool isMatchInDoubt = false;  // the rule may be for other requests than those that it was given

 private:
  void lacks(std::int64_t requests, std::string_view what, std::string_view consequence) {
    if (requests == 0) return;
    notes.push_back("the log has no " + std::string{what} + " for " + std::to_string(requests) + " request(s), which " +
                    std::string{consequence});
  }

  void addOnMatching(const FileRule& rule, const HttpTraffic& traffic) {
    if (hasPath(rule)) {
      lacks(traffic.withoutPath, "path", "are left out");
    } else if (!rule.exceptPaths.empty()) {
      lacks(traffic.withoutPath, "path", R"(count as requests for / in "except")");
    }
    if (hasMethod(rule) && !(hasPath(rule) && traffic.withoutMethod == traffic.withoutPath))
      lacks(traffic.withoutMethod, "method", "are left out");
    if (hasHost(rule))
      lacks(traffic.withoutHost, "host", R"(are left out, since "host" cannot be applied; --host supplies one)");
    for (const auto& [header, value] : rule.when) {
      lacks(traffic.withoutHeader.at(header), "header " + header, R"(are left out, since "when" cannot be applied)");
    }
  }

  void addOnKey(const FileRule& rule, const Gaps& gaps, const HttpTraffic& traffic) {
    const std::string byAddress =
        rule.keyParts.size() > 1 ? "have the address for that part of their key" : "are counted by address";
    if (!hasPath(rule) && isKeyedBy(rule, "endpoint")) lacks(traffic.withoutPath, "path", "count as requests for /");
    if (!hasPath(rule) && isKeyedBy(rule, "segment")) lacks(traffic.withoutPath, "path", byAddress);
    if (!hasHost(rule) && isKeyedBy(rule, "host"))
      lacks(traffic.withoutHost, "host", byAddress + "; --host supplies one");
    for (const auto& [kind, read, missing] : gaps.credentials) {
      lacks(missing, "value of this rule's " + kind, byAddress);
    }
  }

  void addOnLimit(const FileRule& rule, const Gaps& gaps, const HttpTraffic& traffic) {
    if (!rule.countStatus.empty()) lacks(gaps.withoutStatus, "status", "are all counted");
    if (limitsInFlight(rule)) {
      lacks(gaps.withoutDuration, "duration", "end at once and so fill no place");
      if (gaps.withoutDuration == 0 && traffic.hasWholeSecondsOnly)
        notes.emplace_back("the log has whole seconds, so the requests of one second overlap more than they did");
    }
    if (rule.plan) notes.emplace_back("a log names no plan, so every request has the rule's own policy");
    if (rule.settles) notes.emplace_back("a log tells no true cost, so every request keeps its estimate");
    if (rule.onFailure) notes.emplace_back(R"(a log shows no outage of Redis, so "on-failure" is not applied)");
  }
};

/// The notes of each rule. A doubt about what one rule matches passes to the rules after it in its group.
inline std::vector<std::vector<std::string>> notesOn(std::span<const FileRule> rules, bool dryRun,
                                                     std::span<const Gaps> gaps, const HttpTraffic& traffic) {
  std::vector<std::vector<std::string>> all;
  std::map<std::string, std::string> firstInDoubt;  // by group
  for (std::size_t i = 0; i < rules.size(); ++i) {
    const FileRule& rule = rules[i];
    const std::string group = text::lowercase(rule.group);
    RuleNotes own{rule, gaps[i], traffic};
    if (const auto earlier = firstInDoubt.find(group); earlier != firstInDoubt.end()) {
      own.notes.push_back("the log cannot tell all that " + text::quote(earlier->second) +
                          " matches, earlier in the group, so a server may give this rule other requests");
    }
    if (rule.ban && (rule.shadow || dryRun)) own.notes.emplace_back(R"(a shadow bans nobody, so "ban" is not applied)");
    if (own.isMatchInDoubt && !group.empty() && !rule.shadow) firstInDoubt.emplace(group, rule.name);
    all.push_back(std::move(own.notes));
  }
  return all;
}

}  // namespace replay
