#pragma once

#include <algorithm>
#include <chrono>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ratekit/detail/front/http/charges.hpp>
#include <ratekit/detail/front/http/clients.hpp>
#include <ratekit/detail/front/http/headers.hpp>
#include <ratekit/detail/store/summary.hpp>
#include <ratekit/http/rule.hpp>

namespace ratekit::http::detail {

/// A middleware's rules and options: from a request to its charges, and from their results to a verdict. Thread-safe.
class RuleSet {
 public:
  RuleSet(const std::vector<Rule>& rules, Options options)
      : options_{std::move(options)},
        clients_{options_.trustedProxies, options_.ipv6Prefix},
        clock_{options_.clock.value_or(AnyClock{})},
        lookups_{Policy::slidingLog(1, std::chrono::seconds{1}), clock_.get(), {.maxKeys = 10'000}} {
    std::set<std::string_view> names;
    rules_.reserve(rules.size());
    for (const Rule& rule : rules) {
      if (rule.name.empty() || !names.insert(rule.name).second) {
        fail("the rule name ", quote(rule.name), " is empty or repeated; give each rule its own");
      }
      rules_.push_back({rule,
                        {rule.method, rule.path},
                        rule.limiter.withStore(options_.clock, rule.plan != nullptr),
                        quotedName(rule.name)});
      if (rules_.back().limiter.gate && (rule.plan || rule.settles)) {
        fail("the rule ", quote(rule.name), " limits work in flight, and so can have no plan and cannot settle");
      }
      if ((rule.settles || rules_.back().limiter.gate) && !ruleToFinish_) ruleToFinish_ = rule.name;
      if (rule.settles) settlingRules_->push_back(rule.name);
    }
  }

  /// The name of a rule whose verdicts must be kept until the response is sent, if there is one.
  [[nodiscard]] const std::optional<std::string>& ruleToFinish() const noexcept { return ruleToFinish_; }

  /// The clock of delays.
  [[nodiscard]] ClockRef clock() const noexcept { return ClockRef{clock_}; }

  /// To be read before the decision, so that a reset on a whole second is not rounded up to the next.
  [[nodiscard]] Time wallClock() const {
    return options_.clock ? clock_.now() : toTime(std::chrono::system_clock::now());
  }

  void listCharges(const Request& request, Charges& charges) const {
    for (std::size_t i = 0; i < rules_.size(); ++i) {
      const Rule& rule = rules_[i].given;
      if (!rules_[i].route.matches(request) || (rule.exempt && rule.exempt(request))) continue;
      std::string key = rule.key ? rule.key(request) : std::string{};
      if (key.empty()) key = clients_.keyOf(request);
      if (key.size() > maxKeyBytes) key = digestOf(key);
      const Count n = rule.cost ? rule.cost(request) : 1;
      if (rules_[i].limiter.gate) {
        charges.places.push_back({i, std::move(key), n});
        continue;
      }
      Operation& operation = charges.add(i, rules_[i].limiter, std::move(key), n);
      if (rule.plan || rule.settles) addPlanAndTicket(rules_[i], request, operation, charges);
    }
    const bool namesWait = options_.headers == Dialect::IetfDraft10 || options_.headers == Dialect::IetfDraft12;
    for (Operation& operation : charges.arranged()) operation.wantsUntilMore = namesWait;
  }

  /// A flood that a rule in memory refuses must not reach Redis. Its waits are looked up once a second for each key.
  [[nodiscard]] bool mayLookUp(const Operation& refused) const { return lookups_.consume(refused.location.hash); }

  /// For charges whose operations have been applied. Afterwards they may have to be undone.
  [[nodiscard]] Verdict verdictOn(const Request& request, Charges& charges, Time wallClock) const {
    if (charges.isEmpty()) return {};
    Answer answer = answerOfRates(charges);
    // Permits come second, so that a request which a rate refuses never holds one.
    if (answer.decision.allowed && !charges.places.empty()) takePermits(charges, answer);
    const Decision& decision = answer.decision;

    const Prepared& rule = rules_[answer.rule];
    const Event event{request, rule.given.name, answer.key, decision};
    if (options_.onDecision) options_.onDecision(event);
    Verdict verdict;
    if (charges.open && decision.allowed) {
      Settlement::record(charges.operations());
      verdict.open = charges.open;
    }
    if (options_.dryRun) return verdict;

    verdict.delay = decision.delay;
    if (answer.speaker != nullptr && !answer.isBlind && decision.limit != unlimited) {
      describe(verdict.headers, rule, *answer.speaker, decision, wallClock);
    }
    if (!decision.allowed) {
      refuse(verdict, decision, rule.quotedName, answer.isBlind);
      if (options_.onRefusal) options_.onRefusal(event, verdict);
    }
    return verdict;
  }

 private:
  struct Prepared {
    Rule given;
    Route route;
    LimiterArg limiter;
    std::string quotedName;
  };

  /// The rule that speaks for a request.
  struct Answer {
    Decision decision;
    const Operation* speaker = nullptr;  // null for a rule on work in flight
    std::size_t rule = 0;
    std::string_view key{};
    bool isBlind = false;  // its store is down, and no fallback answered
  };

  static Answer answerOfRates(Charges& charges) {
    auto [speaker, decision] = summarize(charges.operations(), Tightest::FewestRepeats);
    if (speaker == nullptr) return {decision};
    // A queue that never drains would hold the request for ever.
    if (decision.delay == never) decision = {false, Reason::Limited, decision.limit, 0, never, never};
    const Charges::Charge& charge = charges.of(*speaker);
    return {decision, speaker, charge.rule, charge.key, speaker->result.source == Result::Source::Nobody};
  }

  void takePermits(Charges& charges, Answer& answer) const {
    std::vector<Permit>& permits = open(charges).permits;
    for (const Charges::WantedPlaces& wanted : charges.places) {
      const PermitGate& gate = *rules_[wanted.rule].limiter.gate;
      const Permit& permit = permits.emplace_back(gate.tryAcquire(wanted.key, wanted.n));
      const Reason reason = permit.reason();
      if (!permit || (answer.speaker == nullptr && permits.size() == 1)) {
        // Nobody knows when a place will be free.
        const auto wait =
            reason == Reason::TooLarge || reason == Reason::Invalid ? never : std::chrono::seconds{permit ? 0 : 1};
        answer = {{bool{permit}, reason, gate.limit(wanted.key), 0, wait},
                  nullptr,
                  wanted.rule,
                  wanted.key,
                  reason == Reason::StoreDown};
      }
      if (reason == Reason::StoreDown) answer.decision.reason = reason;
      if (permit) continue;
      for (Permit& taken : permits) taken.ignore();
      return charges.prepareUndo();
    }
  }

  OpenCharges& open(Charges& charges) const {
    if (!charges.open) {
      charges.open = std::make_shared<OpenCharges>();
      charges.open->settlingRules = settlingRules_;
    }
    return *charges.open;
  }

  void addPlanAndTicket(const Prepared& rule, const Request& request, Operation& operation, Charges& charges) const {
    if (const std::optional<Policy> plan = rule.given.plan ? rule.given.plan(request) : std::nullopt) {
      charges.bringPolicy(operation, *plan);
    }
    if (!rule.given.settles) return;
    open(charges).charged.emplace_back(*std::find(settlingRules_->begin(), settlingRules_->end(), rule.given.name));
    charges.open->settlement.add(NeedAccess::onKey<std::string>(operation, operation.n, rule.limiter.store), operation);
  }

  void describe(std::vector<Header>& headers, const Prepared& rule, const Operation& speaker, const Decision& decision,
                Time wallClock) const {
    if (options_.headers == Dialect::None) return;
    headers.reserve(5);
    if (options_.headers == Dialect::GitHub) return addGitHubHeaders(headers, decision, wallClock);
    const Policy policy = speaker.policy != nullptr ? *speaker.policy : rule.limiter.policyOfKey(speaker.key.text());
    addIetfHeaders(headers, options_.headers, decision, rule.quotedName, policy,
                   decision.allowed ? speaker.result.untilMore : decision.retryAfter.count());
  }

  Options options_;
  Clients clients_;
  ClockHolder<AnyClock> clock_;
  KeyedLimiter<std::uint64_t, AnyClock> lookups_;
  std::vector<Prepared> rules_;
  std::optional<std::string> ruleToFinish_;
  std::shared_ptr<std::vector<std::string>> settlingRules_ = std::make_shared<std::vector<std::string>>();
};

}  // namespace ratekit::http::detail
