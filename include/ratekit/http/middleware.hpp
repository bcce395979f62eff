#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ratekit/detail/http/check.hpp>
#include <ratekit/detail/http/prometheus.hpp>
#include <ratekit/detail/http/published.hpp>
#include <ratekit/http/client_limits.hpp>
#include <ratekit/http/counts.hpp>
#include <ratekit/http/rule.hpp>
#include <ratekit/ratekit.hpp>

namespace ratekit::http {

namespace detail {
struct MiddlewareAccess;
}  // namespace detail

/// Turns requests into verdicts, for any framework. Thread-safe. Copies share their rules, limits and counts.
class Middleware {
 public:
  explicit Middleware(Rule rule, Options options = {}) : Middleware{std::vector{std::move(rule)}, std::move(options)} {}

  /// Every rule that matches a request applies to it.
  explicit Middleware(const std::vector<Rule>& rules, Options options = {}) {
    shared_->rules.set(std::make_shared<const detail::RuleSet>(rules, std::move(options)));
  }

  /// Charges the request to its rules. It does not wait out a delay.
  [[nodiscard]] Verdict check(const Request& request) const {
    const auto rules = shared_->rules.get();
    detail::Check check{*rules, request};
    return detail::runToEnd(check, *rules);
  }

  /// Like `check`, but blocks through the delay of a leaky bucket.
  [[nodiscard]] Verdict admit(const Request& request) const { return detail::admit(*shared_->rules.get(), request); }

  /// Puts other rules in force, under traffic. It converts and cuts nothing: a rule's usage and blocks last while its
  /// name does. If it throws for a bad rule, the old ones stay.
  void reload(const std::vector<Rule>& rules) const {
    const std::lock_guard lock{shared_->reloading};
    replace(rules, shared_->rules.get()->options);
  }

  /// The same with other options, hooks included. Only the clock stays.
  void reload(const std::vector<Rule>& rules, Options options) const {
    const std::lock_guard lock{shared_->reloading};
    options.clock = shared_->rules.get()->options.clock;
    replace(rules, std::move(options));
  }

  /// One for each rule, in their order.
  [[nodiscard]] std::vector<RuleCounts> counts() const {
    using detail::Outcome;
    const auto rules = shared_->rules.get();
    std::vector<RuleCounts> counts;
    for (const detail::PreparedRule& rule : rules->rules) {
      detail::Tally& tally = *rule.tally;
      const auto [keys, calls] = rule.limit.counts();
      counts.push_back({rule.given.name, tally.sum(Outcome::Admitted), tally.sum(Outcome::Refused),
                        tally.sum(Outcome::ShadowRefused), tally.sum(Outcome::StoreDown), keys, calls});
      if (rule.limit.gate() != nullptr) counts.back().inFlight = tally.inFlight;
    }
    return counts;
  }

  /// The counts as a page for Prometheus, of the type "text/plain; version=0.0.4".
  [[nodiscard]] std::string metrics() const { return detail::PrometheusPage::of(counts()); }

  /// The limits that a request like this one counts against.
  [[nodiscard]] ClientLimits client(const Request& request) const { return {shared_->rules.get(), request}; }

  /// One rule's limit on the client that sends this API key, token or query value.
  [[nodiscard]] ClientLimits clientByApiKey(std::string_view rule, std::string_view apiKey) const {
    return {shared_->rules.get(), rule, detail::digestOf(detail::trim(apiKey))};
  }

  /// The same by the key as it is stored, which an `Event` or `addressKey` gives.
  [[nodiscard]] ClientLimits clientByKey(std::string_view rule, std::string_view key) const {
    return {shared_->rules.get(), rule, std::string{key}};
  }

 private:
  friend detail::MiddlewareAccess;

  struct Shared {
    detail::Published<detail::RuleSet> rules;
    std::mutex reloading;
    std::atomic<bool> dropsVerdicts{false};  // someone does, before the response is sent
  };

  void replace(const std::vector<Rule>& rules, Options options) const {
    const auto next = std::make_shared<const detail::RuleSet>(rules, std::move(options), shared_->rules.get().get());
    if (shared_->dropsVerdicts) next->requireNothingToFinish();
    for (const detail::PreparedRule& rule : next->rules) rule.limit.takeOver();
    shared_->rules.set(next);
  }

  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

namespace detail {
struct MiddlewareAccess {
  static std::shared_ptr<const RuleSet> rules(const Middleware& middleware) { return middleware.shared_->rules.get(); }

  /// The same for all copies, and across reloads.
  static const void* identity(const Middleware& middleware) noexcept { return middleware.shared_.get(); }

  static void noteUnfinishedUse(const Middleware& middleware) noexcept {
    if (!middleware.shared_->dropsVerdicts) middleware.shared_->dropsVerdicts = true;
  }
};
}  // namespace detail

}  // namespace ratekit::http
