#pragma once

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include <ratekit/detail/http/config/deep_keys.hpp>
#include <ratekit/detail/http/config/toml_fields.hpp>
#include <ratekit/detail/http/rule_set.hpp>

// From TOML to rules and options. Each value passes the check that `Middleware` would make, here where it has a line.

namespace ratekit::http::detail {

using PlanChooser = std::function<std::string(const Request&)>;

inline constexpr std::size_t maxConfigBytes = std::size_t{1} << 20U;

/// Reads at most one byte more than is allowed, so an endless file is refused at once.
inline Parsed<std::string> readConfigFile(const std::filesystem::path& file) {
  std::string text(maxConfigBytes + 1, '\0');
  std::ifstream in{file, std::ios::binary};
  in.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!in && !in.eof()) return parseError(file.string(), ": cannot be read: ", std::generic_category().message(errno));
  text.resize(static_cast<std::size_t>(in.gcount()));
  return text;
}

inline Dialect parseDialect(std::string_view text) {
  // In the order of `Dialect`.
  constexpr std::array<std::string_view, 6> names{"github",        "ietf-draft-06", "ietf-draft-07",
                                                  "ietf-draft-10", "ietf-draft-12", "none"};
  const std::string name = lowercase(tidy(text));
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (names[i] == name) return static_cast<Dialect>(i);
  }
  fail("headers is ", quote(text),
       "; expected github, ietf-draft-06, ietf-draft-07, ietf-draft-10, ietf-draft-12 or none");
}

inline auto readPlans(const TomlValue& value, const PlanChooser& choosePlan) {
  std::map<std::string, Policy> plans;
  forEachField(value.table(R"(a table such as { pro = "1000/min" })"),
               [&](const TomlValue& plan) { plans.emplace(plan.name, Policy::parse(plan.text())); });
  if (!choosePlan) fail("the rule has plans, but the program gave no function to choose among them");
  return [choosePlan, byName = std::move(plans)](const Request& request) {
    const auto plan = byName.find(lowercase(trim(choosePlan(request))));
    return plan != byName.end() ? std::optional{plan->second} : std::nullopt;
  };
}

inline Rule readRule(const toml::table& table, const PlanChooser& choosePlan, std::set<std::string>& names) {
  Rule rule{.limiter = Policy::unlimited()};
  int limits = 0;
  const auto setLimit = [&](const LimiterArg& limiter) {
    if (++limits > 1) fail("the rule has both a policy and in-flight; give each a rule of its own");
    rule.limiter = limiter;
  };
  const toml::node* nameSource = &table;
  using Value = const TomlValue&;
  readFields(table, " in a rule",
             {{"name", [&](Value value) { quotedName(rule.name = tidy(value.text())), nameSource = &value.node; }},
              {"method", [&](Value value) { checkedMethod(rule.method = tidy(value.text())); }},
              {"path", [&](Value value) { checkedPattern(rule.path = tidy(value.text())); }},
              {"key", [&](Value value) { rule.key = parseKey(value.text()); }},
              {"policy", [&](Value value) { setLimit(Policy::parse(value.text())); }},
              {"in-flight", [&](Value value) { setLimit(InFlight{checkedCount("in-flight", value.integer())}); }},
              {"plans", [&](Value value) { rule.plan = readPlans(value, choosePlan); }},
              {"cost",
               [&](Value value) {
                 rule.cost = [n = checkedCount("cost", value.integer())](const Request& /*request*/) { return n; };
               }},
              {"settles", [&](Value value) { rule.settles = value.flag(); }},
              {"count-status",
               [&](Value value) {
                 value.forEachItem("a list such as [401, 403]",
                                   [&](Value item) { rule.countStatus.push_back(checkedStatus(item.integer())); });
                 if (rule.countStatus.empty())
                   fail("count-status is empty; name a status, or leave it out to count all");
               }},
              {"exempt",
               [&](Value value) {
                 value.forEachItem(R"(a list such as ["192.0.2.0/24"])", [&](Value item) {
                   static_cast<void>(Network::parse(rule.exemptAddresses.emplace_back(item.text())).value());
                 });
               }},
              {"shadow", [&](Value value) { rule.shadow = value.flag(); }}});
  if (limits == 0)
    fail("the rule ", quote(rule.name), R"( has no limit; give it a policy such as "100/min", or in-flight)");
  checkAt(*nameSource, [&] { requireNewName(rule.name, names.insert(rule.name).second); });
  requireFitForWorkInFlight(rule);
  return rule;
}

inline void readTopLevel(const toml::table& file, const PlanChooser& choosePlan, std::vector<Rule>& rules,
                         Options& options) {
  std::set<std::string> names;
  using Value = const TomlValue&;
  readFields(file, "",
             {{"trusted-proxies",
               [&](Value value) {
                 value.forEachItem(R"(a list such as ["10.0.0.0/8"])", [&](Value item) {
                   static_cast<void>(Clients{{options.trustedProxies.emplace_back(item.text())}, 0});
                 });
               }},
              {"client-header", [&](Value value) { options.clientHeader = checkedHeaderName(tidy(value.text())); }},
              {"ipv6-prefix",
               [&](Value value) {
                 options.ipv6Prefix = static_cast<int>(checkedCount("ipv6-prefix", value.integer(), Address::bits));
               }},
              {"headers", [&](Value value) { options.headers = parseDialect(value.text()); }},
              {"dry-run", [&](Value value) { options.dryRun = value.flag(); }},
              {"rule", [&](Value value) {
                 value.forEachItem("[[rule]], with two brackets", [&](Value item) {
                   rules.push_back(readRule(item.table("[[rule]]"), choosePlan, names));
                 });
               }}});
}

/// Returns the first mistake, if there is one.
inline std::optional<ConfigError> readConfig(std::string_view text, const PlanChooser& choosePlan,
                                             std::vector<Rule>& rules, Options& options) {
  if (text.size() > maxConfigBytes) return ConfigError{0, "the file is too large; expected at most 1 MiB"};
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    return ConfigError{0, "the file is in UTF-16; save it as UTF-8, as TOML requires"};
  }
  if (auto error = findDeepKey(text)) return error;
  try {
    readTopLevel(toml::parse(text), choosePlan, rules, options);
    return std::nullopt;
  } catch (const toml::parse_error& error) {
    return ConfigError{error.source().begin.line, std::string{error.description()}};
  } catch (const ConfigError& error) {
    return error;
  }
}

}  // namespace ratekit::http::detail
