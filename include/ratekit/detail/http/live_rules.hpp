#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <utility>

#include <ratekit/detail/http/check.hpp>
#include <ratekit/detail/http/published.hpp>
#include <ratekit/http/middleware_fwd.hpp>

namespace ratekit::http::detail {

/// What the copies of a `Middleware` share: the rules in force. Thread-safe.
class LiveRules final : public Checker {
 public:
  RATEKIT_DETAIL_COLD LiveRules(std::span<const Rule> rules, Options&& options) {
    rules_.set(std::make_shared<const RuleSet>(rules, std::move(options)));
  }

  [[nodiscard]] std::shared_ptr<const RuleSet> get() { return rules_.get(); }

  Verdict check(const Request& request) override { return checkUnder(*get(), request); }
  Verdict admit(const Request& request) override { return admitUnder(*get(), request); }

  RATEKIT_DETAIL_COLD void reload(std::span<const Rule> rules, std::optional<Options> options) {
    const std::lock_guard lock{reloading_};
    const auto before = get();
    if (!options) options = before->options;
    options->clock = before->options.clock;
    const auto next = std::make_shared<const RuleSet>(rules, std::move(*options), before.get());
    if (hasUnfinishedUse_) next->requireNothingToFinish();
    for (const auto& rule : next->rules) rule->limit.takeOver();
    rules_.set(next);
  }

  /// Someone drops verdicts before the response is sent, so no reload may bring a rule that must be finished.
  void noteUnfinishedUse() noexcept {
    if (!hasUnfinishedUse_) hasUnfinishedUse_ = true;
  }

 private:
  Published<RuleSet> rules_;
  std::mutex reloading_;
  std::atomic<bool> hasUnfinishedUse_{false};
};

}  // namespace ratekit::http::detail
