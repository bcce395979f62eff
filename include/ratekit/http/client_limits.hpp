#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ratekit/detail/http/charges.hpp>

namespace ratekit::http {

class Middleware;

/// How a client stands with one rule.
struct LimitStatus {
  std::string rule;
  std::string key;             ///< as it is stored, and as an `Event` shows it
  std::int64_t available = 0;  ///< now; for work in flight, the free places
  Decision decision{};         ///< what its next request would get from this rule
  bool blocked = false;
  bool shadow = false;
  bool shared = false;  ///< the key is not this client's alone, so `reset` and `blockFor` leave it
};

/// One client's limits, for support. `Middleware::client` gives it. Nothing here shows in the counts of requests.
class ClientLimits {
 public:
  /// One for each rule, in their order. It takes nothing.
  [[nodiscard]] std::vector<LimitStatus> peek() const {
    std::vector<LimitStatus> statuses;
    for (const Limit& limit : limits_) {
      const Rule& rule = limit.charge.rule->given;
      LimitStatus& status = statuses.emplace_back(
          LimitStatus{.rule = rule.name, .key = limit.charge.key, .shadow = rule.shadow, .shared = limit.isShared});
      limit.charge.rule->limit.gate() != nullptr ? peekPermits(limit.charge, status) : peekRate(limit, status);
    }
    return statuses;
  }

  /// Puts the client's rates at rest and lifts its blocks. Returns how many stores confirmed it.
  std::size_t reset() const { return change(detail::Verb::Reset, 0); }

  /// Has each of those rates refuse the client for that long. Returns how many stores confirmed it.
  std::size_t blockFor(detail::DurationArg span) const { return change(detail::Verb::Block, span.value); }

 private:
  friend Middleware;

  struct Limit {
    [[nodiscard]] detail::Operation operation(detail::Verb verb, detail::Count n) const noexcept {
      const Policy* brought = plan ? &*plan : nullptr;
      const detail::RuleLimit& of = charge.rule->limit;
      return {of.storeFor(brought).get(), detail::KeyRef::of(charge.key), of.callPolicy(brought), verb, n};
    }

    detail::Charge charge;
    std::optional<Policy> plan{};
    bool isShared = false;
  };

  ClientLimits(std::shared_ptr<const detail::RuleSet> rules, const Request& request) : rules_{std::move(rules)} {
    // A key that the same request has with all that names its sender left out is one that others have too.
    const Request anonymous{.method = request.method, .path = request.path, .encodedPath = request.encodedPath};
    const detail::Charges charges{*rules_, request};
    for (const detail::Charge& charge : charges.items()) {
      Limit& limit = limits_.emplace_back(Limit{charge});
      if (const Policy* plan = std::exchange(limit.charge.plan, nullptr)) limit.plan = *plan;
      limit.isShared = charge.key == charge.rule->keyOf(anonymous, rules_->clients, [] { return detail::Sender{}; });
    }
  }

  ClientLimits(std::shared_ptr<const detail::RuleSet> rules, std::string_view name, std::string key)
      : rules_{std::move(rules)} {
    const detail::PreparedRule* rule = rules_->find(name);
    if (rule == nullptr) detail::fail("there is no rule ", detail::quote(name), "; counts() lists them");
    if (key.empty()) detail::fail("the client's key is empty");
    limits_.push_back({{*rule, [&key] { return std::move(key); }}});
  }

  static void peekRate(const Limit& limit, LimitStatus& status) {
    const detail::Result next = detail::applyOne(limit.operation(detail::Verb::Peek, limit.charge.n));
    status.decision = next.decision;
    status.blocked = next.isBlocked;
    status.available = detail::applyOne(limit.operation(detail::Verb::Peek, 0)).decision.remaining;
  }

  static void peekPermits(const detail::Charge& charge, LimitStatus& status) {
    const detail::PermitGate& gate = *charge.rule->limit.gate();
    const detail::Count limit = gate.limit(charge.key);
    status.available = detail::most(limit - gate.inFlight(charge.key), 0);
    const bool fits = charge.n <= status.available;
    status.decision = {fits, fits ? Reason::Ok : Reason::Limited, limit};
  }

  [[nodiscard]] std::size_t change(detail::Verb verb, detail::Nanos span) const {
    std::size_t confirmed = 0;
    for (const Limit& limit : limits_) {
      if (limit.isShared || limit.charge.rule->limit.gate() != nullptr) continue;
      detail::Operation operation = limit.operation(verb, 0);
      operation.span = span;
      if (limit.charge.rule->limit.change(operation)) ++confirmed;
    }
    return confirmed;
  }

  std::shared_ptr<const detail::RuleSet> rules_;
  std::vector<Limit> limits_;
};

}  // namespace ratekit::http
