#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <ratekit/decide_all.hpp>
#include <ratekit/detail/front/http/backend.hpp>

// Taking one request's costs from the limiters of all its rules.

namespace ratekit::http::detail {

/// What one request owes one rule.
struct Charge {
  std::size_t rule;
  Backend* backend;
  std::string key;
  Count n;
  std::optional<Time> takenAt{};
};

/// The charge that speaks for the request, with its decision.
struct Outcome {
  const Charge* charge = nullptr;
  Decision decision{};

  /// The store is down and no fallback answered, so the decision's numbers mean nothing.
  [[nodiscard]] bool isBlind() const noexcept {
    return decision.reason == Reason::StoreDown && !charge->backend->hasFallback();
  }

  /// A refusal says the most; after that, the limit with the least left. The longest delay holds.
  void merge(Outcome other) {
    const auto longest = most(decision.delay, other.decision.delay);
    const auto left = [](const Decision& of) { return Share{of.remaining, of.limit}; };
    if (charge == nullptr || !other.decision.allowed ||
        (!other.isBlind() && (isBlind() || left(other.decision) < left(decision)))) {
      *this = other;
    }
    if (decision.allowed) decision.delay = longest;
  }
};

/// Limits in memory are taken together or not at all.
inline Outcome takeInMemory(std::span<Charge> charges) {
  if (charges.empty()) return {};
  if (charges.size() == 1) return {charges.data(), charges[0].backend->decide(charges[0].key, charges[0].n)};
  std::vector<Need> needs;
  needs.reserve(charges.size());
  for (const Charge& charge : charges) needs.push_back(charge.backend->needOf(charge.key, charge.n).value());
  const Decision decision = decideAll(needs);
  return {&charges[static_cast<std::size_t>(decision.index)], decision};
}

/// `charges` has those in memory first, so that a flood they refuse never reaches Redis. Limits in Redis follow one by
/// one, and if one refuses, all that were taken are given back.
inline Outcome takeAll(std::span<Charge> charges) {
  const auto remote =
      std::find_if(charges.begin(), charges.end(), [](const Charge& charge) { return !charge.backend->isInMemory(); });
  Outcome outcome = takeInMemory({charges.begin(), remote});
  if (remote == charges.end() || (outcome.charge != nullptr && !outcome.decision.allowed)) return outcome;

  for (auto charge = charges.begin(); charge != remote; ++charge) charge->takenAt = charge->backend->now();
  for (auto charge = remote; charge != charges.end(); ++charge) {
    const Outcome next{&*charge, charge->backend->decide(charge->key, charge->n)};
    outcome.merge(next);
    if (!next.decision.allowed) break;
    if (!next.isBlind()) charge->takenAt = charge->backend->now();
  }
  for (const Charge& charge : charges) {
    if (!outcome.decision.allowed && charge.takenAt) charge.backend->refund(charge.key, charge.n, *charge.takenAt);
  }
  return outcome;
}

}  // namespace ratekit::http::detail
