#pragma once

#include <algorithm>
#include <chrono>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <ratekit/detail/front/http/charges.hpp>
#include <ratekit/detail/front/http/clients.hpp>
#include <ratekit/detail/front/http/headers.hpp>
#include <ratekit/http/rule.hpp>
#include <ratekit/ratekit.hpp>

namespace ratekit::http {

/// Turns requests into verdicts, for any framework. Thread-safe. Copies share their limits.
class Middleware {
 public:
  explicit Middleware(Rule rule, Options options = {}) : Middleware{std::vector{std::move(rule)}, std::move(options)} {}

  /// Every rule that matches a request applies to it.
  explicit Middleware(const std::vector<Rule>& rules, Options options = {})
      : options_{std::move(options)}, clients_{options_.trustedProxies, options_.ipv6Prefix} {
    for (const Rule& rule : rules) {
      const auto isTwin = [&](const Rule& other) { return other.name == rule.name; };
      if (rule.name.empty() || std::count_if(rules.begin(), rules.end(), isTwin) > 1) {
        detail::fail("the rule name ", detail::quote(rule.name), " is empty or repeated; give each rule its own");
      }
      rules_.push_back(
          {rule, {rule.method, rule.path}, rule.limiter.backend(options_.clock), detail::quotedName(rule.name)});
    }
    std::stable_partition(rules_.begin(), rules_.end(),
                          [](const Prepared& rule) { return rule.backend->isInMemory(); });
  }

  /// Charges the request to its rules. It does not wait out a delay.
  [[nodiscard]] Verdict check(const Request& request) const {
    std::vector<detail::Charge> charges = chargesOf(request);
    if (charges.empty()) return {};
    // Read before the decision, so that a reset on a whole second is not rounded up to the next.
    const detail::Time wallClock =
        options_.clock ? detail::toTime(options_.clock->now()) : detail::toTime(std::chrono::system_clock::now());
    detail::Outcome outcome = detail::takeAll(charges);
    Decision& decision = outcome.decision;
    // A queue that never drains would hold the request for ever.
    if (decision.delay == never) decision = {false, Reason::Limited, decision.limit, 0, never, never};

    const Prepared& rule = rules_[outcome.charge->rule];
    const Event event{request, rule.given.name, outcome.charge->key, decision};
    if (options_.onDecision) options_.onDecision(event);
    Verdict verdict;
    if (options_.dryRun) return verdict;

    verdict.delay = decision.delay;
    if (!outcome.isBlind() && decision.limit != detail::unlimited) describe(verdict.headers, rule, event, wallClock);
    if (!decision.allowed) {
      detail::refuse(verdict, decision, rule.quotedName, outcome.isBlind());
      if (options_.onRefusal) options_.onRefusal(event, verdict);
    }
    return verdict;
  }

  /// Like `check`, but blocks through the delay of a leaky bucket.
  [[nodiscard]] Verdict admit(const Request& request) const {
    Verdict verdict = check(request);
    if (verdict.delay.count() == 0) return verdict;
    const AnyClock clock = options_.clock.value_or(AnyClock{});
    const detail::Time end = detail::after(detail::toTime(clock.now()), std::exchange(verdict.delay, {}).count());
    for (detail::ThreadSignal signal; detail::toTime(clock.now()) < end; signal.clear()) {
      detail::ClockAccess::sleep(clock, {end}, signal);
    }
    return verdict;
  }

 private:
  struct Prepared {
    Rule given;
    detail::Route route;
    std::shared_ptr<detail::Backend> backend;
    std::string quotedName;
  };

  [[nodiscard]] std::vector<detail::Charge> chargesOf(const Request& request) const {
    std::vector<detail::Charge> charges;
    for (std::size_t i = 0; i < rules_.size(); ++i) {
      const Rule& rule = rules_[i].given;
      if (!rules_[i].route.matches(request) || (rule.exempt && rule.exempt(request))) continue;
      std::string key = rule.key ? rule.key(request) : std::string{};
      if (key.empty()) key = clients_.keyOf(request);
      if (key.size() > detail::maxKeyBytes) key = detail::digestOf(key);
      charges.push_back({i, rules_[i].backend.get(), std::move(key), rule.cost ? rule.cost(request) : 1});
    }
    return charges;
  }

  void describe(std::vector<Header>& headers, const Prepared& rule, const Event& event, detail::Time wallClock) const {
    if (options_.headers == Dialect::None) return;
    headers.reserve(5);
    if (options_.headers == Dialect::GitHub) return detail::addGitHubHeaders(headers, event.decision, wallClock);
    detail::addIetfHeaders(headers, options_.headers, event.decision, rule.quotedName, rule.backend->policy(event.key),
                           event.decision.resetAfter.count());
  }

  Options options_;
  detail::Clients clients_;
  std::vector<Prepared> rules_;  // those in memory first
};

}  // namespace ratekit::http
