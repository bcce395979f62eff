#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <ratekit/detail/front/http/tally.hpp>
#include <ratekit/detail/front/settlement.hpp>
#include <ratekit/detail/vocabulary/on_exit.hpp>

namespace ratekit::http::detail {

/// What a verdict must know of a rule whose charge can still change. It may outlast the rule.
struct TicketTerms {
  std::string rule;
  std::vector<int> countStatus;
  std::shared_ptr<Store> store;  // kept alive, so that a reload loses no settlement

  [[nodiscard]] bool counts(int status) const noexcept {
    return countStatus.empty() || std::find(countStatus.begin(), countStatus.end(), status) != countStatus.end();
  }
};

/// What one request holds until it is answered: charges that can still be settled, and permits. All copies of its
/// verdict share them.
class OpenCharges {
 public:
  std::shared_ptr<const std::vector<std::string>> settlingRules;  // the names of all rules that settle
  std::vector<std::shared_ptr<const TicketTerms>> charged;  // in the settlement's order; null where nothing was taken
  Settlement settlement;
  std::vector<TalliedPermit> permits;

  void finish(int status) noexcept {
    if (isFinished_.exchange(true)) return;
    giveBack(status);
    for (TalliedPermit& permit : permits) permit.end(status == 503 || status == 504 ? &Permit::drop : &Permit::release);
  }

  /// To the rules that do not count `status`. Should that throw, the cost stays charged.
  void giveBack(int status) noexcept {
    succeeds([&] {
      if (const std::shared_ptr<Adjustments> adjustments = prepareGiveBack(status)) adjustments->apply();
    });
  }

  /// Null if there is nothing to do. Only the first status counts.
  std::shared_ptr<Adjustments> prepareGiveBack(int status) {
    int none = unanswered;
    if (charged.empty() || !status_.compare_exchange_strong(none, status)) return nullptr;
    return settlement.cancel([&](std::size_t i) { return charged[i] && !charged[i]->counts(status); });
  }

  /// A rule that did not apply to the request, or has had its cost back, has nothing to settle.
  static std::shared_ptr<Adjustments> prepare(OpenCharges* open, std::string_view rule, CountArg cost) {
    checkedAmount("settle", cost);
    if (open == nullptr) return std::make_shared<Adjustments>();
    if (std::count(open->settlingRules->begin(), open->settlingRules->end(), rule) == 0) {
      fail("there is no rule ", quote(rule), " to settle; name one that has `settles` set");
    }
    const int status = open->status_;
    const auto found = std::find_if(open->charged.begin(), open->charged.end(), [&](const auto& terms) {
      return terms && terms->rule == rule && (status == unanswered || terms->counts(status));
    });
    if (found == open->charged.end()) return std::make_shared<Adjustments>();
    return open->settlement.settle(static_cast<std::size_t>(found - open->charged.begin()), cost.value);
  }

 private:
  static constexpr int unanswered = -1;

  std::atomic<int> status_{unanswered};
  std::atomic<bool> isFinished_{false};
};

}  // namespace ratekit::http::detail
