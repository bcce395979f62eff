#pragma once

#include <memory>
#include <utility>
#include <vector>

#include <ratekit/detail/front/http/rule_set.hpp>
#include <ratekit/http/rule.hpp>
#include <ratekit/ratekit.hpp>

namespace ratekit::http {

namespace detail {
struct MiddlewareAccess;
}  // namespace detail

/// Turns requests into verdicts, for any framework. Thread-safe. Copies share their limits.
class Middleware {
 public:
  explicit Middleware(Rule rule, Options options = {}) : Middleware{std::vector{std::move(rule)}, std::move(options)} {}

  /// Every rule that matches a request applies to it.
  explicit Middleware(const std::vector<Rule>& rules, Options options = {})
      : rules_{std::make_shared<const detail::RuleSet>(rules, std::move(options))} {}

  /// Charges the request to its rules. It does not wait out a delay.
  [[nodiscard]] Verdict check(const Request& request) const {
    detail::Charges charges;
    return take(request, charges);
  }

  /// Like `check`, but blocks through the delay of a leaky bucket.
  [[nodiscard]] Verdict admit(const Request& request) const {
    detail::Charges charges;
    Verdict verdict = take(request, charges);
    if (verdict.delay.count() == 0) return verdict;
    detail::ThreadSignal signal;
    detail::Place place{charges.operations().data(), std::make_shared<detail::Line>(), rules_->clock()};
    detail::Waiter waiter{charges.operations(), place, std::exchange(verdict.delay, {}).count(), signal};
    detail::blockOn(waiter, signal);
    return verdict;
  }

 private:
  friend detail::MiddlewareAccess;

  Verdict take(const Request& request, detail::Charges& charges) const {
    rules_->listCharges(request, charges);
    if (charges.isEmpty()) return {};
    const detail::Time wallClock = rules_->wallClock();
    detail::applyAll(charges.operations(),
                     [this](const detail::Operation& refused) { return rules_->mayLookUp(refused); });
    Verdict verdict = rules_->verdictOn(request, charges, wallClock);
    if (charges.mustUndo) detail::applyAll(charges.operations());
    return verdict;
  }

  std::shared_ptr<const detail::RuleSet> rules_;
};

namespace detail {
struct MiddlewareAccess {
  static const std::shared_ptr<const RuleSet>& rules(const Middleware& middleware) noexcept {
    return middleware.rules_;
  }
};
}  // namespace detail

}  // namespace ratekit::http
