#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include <ratekit/detail/http/charges.hpp>

// From the rules' answers to counts, events and a verdict.

namespace ratekit::http::detail {

/// What the rules that are enforced say together.
struct Answer {
  const Charge* deciding;  // null if only shadow rules apply
  const Decision& decision;
  Time wallClock;
};

/// A store that is down refuses everyone alike, which says nothing of the key.
RATEKIT_DETAIL_NOINLINE inline void noteRefusedKey(const Charge& charge, Charges& charges, Time now) {
  Tally& tally = *charge.rule->tally;
  if (charge.hasBanned) tally.add(Outcome::Banned);
  if (!charge.hasNoNumbers) tally.mostRefused.get().add(charge.key, now, [&] { return charges.sender().address; });
}

/// A rule that had nothing against a request which another rule refused counts nothing.
inline void countOutcome(const Charge& charge, bool isAdmitted, bool isShadow) noexcept {
  Tally& tally = *charge.rule->tally;
  if (charge.decision.reason == Reason::StoreDown) {
    tally.add(Outcome::StoreDown);
  } else if (!charge.decision.allowed) {
    tally.add(isShadow ? Outcome::ShadowRefused : Outcome::Refused);
  } else if (isAdmitted) {
    tally.add(Outcome::Admitted);
  }
}

inline void describe(std::vector<Header>& headers, Dialect dialect, const Answer& answer) {
  const auto& [deciding, decision, wallClock] = answer;
  const PreparedRule& rule = *deciding->rule;
  if (dialect == Dialect::None || rule.limit.gate() != nullptr || deciding->hasNoNumbers || decision.limit == unlimited)
    return;
  headers.reserve(5);
  if (dialect == Dialect::GitHub) return addGitHubHeaders(headers, decision, wallClock);
  const Policy policy = deciding->plan != nullptr ? *deciding->plan : rule.limit.policyOf(deciding->key);
  addIetfHeaders(headers, dialect, decision, rule.quotedName, policy,
                 decision.allowed ? deciding->untilMore : decision.retryAfter.count());
}

/// Of shadow rules, the first that would refuse, or else the first.
inline const Charge& decidingShadow(std::span<const Charge> charges) noexcept {
  const auto refusal =
      std::find_if(charges.begin(), charges.end(), [](const Charge& charge) { return !charge.decision.allowed; });
  return refusal != charges.end() ? *refusal : charges.front();
}

RATEKIT_DETAIL_NOINLINE inline void callHooks(const Options& options, const Request& request, Charges& charges,
                                              const Answer& answer, Verdict& verdict) {
  const auto& address = charges.sender().address;
  const std::string client = address ? address->toString() : "";
  const auto eventOf = [&](const Charge& charge, const Decision& decision) {
    const Rule& rule = charge.rule->given;
    return Event{request, rule.name, charge.key, decision, client, rule.shadow || options.dryRun, charge.hasBanned};
  };
  for (const Charge& charge : charges.items()) {
    if (options.onRule) options.onRule(eventOf(charge, charge.decision));
  }
  const Charge& deciding = answer.deciding != nullptr ? *answer.deciding : decidingShadow(charges.items());
  const Event event = eventOf(deciding, answer.deciding != nullptr ? answer.decision : deciding.decision);
  if (options.onDecision) options.onDecision(event);
  if (options.onRefusal && !verdict.allowed) options.onRefusal(event, verdict);
}

inline Verdict report(const Options& options, const Request& request, Charges& charges, const Answer& answer) {
  for (const Charge& charge : charges.items()) {
    countOutcome(charge, answer.decision.allowed, charge.rule->given.shadow || options.dryRun);
    if (!charge.decision.allowed) noteRefusedKey(charge, charges, answer.wallClock);
  }
  Verdict verdict;
  if (answer.deciding != nullptr && !options.dryRun) {
    verdict.delay = answer.decision.delay;
    describe(verdict.headers, options.headers, answer);
    if (!answer.decision.allowed) {
      refuse(verdict, answer.decision, answer.deciding->rule->quotedName, answer.deciding->hasNoNumbers);
    }
  }
  const bool hasHooks = options.onRule || options.onDecision || (options.onRefusal && !verdict.allowed);
  if (hasHooks && !charges.items().empty()) callHooks(options, request, charges, answer, verdict);
  return verdict;
}

}  // namespace ratekit::http::detail
