#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <ratekit/detail/front/settlement.hpp>
#include <ratekit/permit.hpp>

namespace ratekit::http::detail {

using namespace ratekit::detail;

/// What one request holds until it is answered: charges that can still be settled, and permits. All copies of its
/// verdict share them.
struct OpenCharges {
  std::shared_ptr<const std::vector<std::string>> settlingRules;  // the names of all rules that settle
  std::vector<std::string_view> charged;                          // those that applied, in the order of the settlement
  Settlement settlement;
  std::vector<Permit> permits;
  std::atomic<bool> isFinished{false};

  void finish(int status) noexcept {
    if (isFinished.exchange(true)) return;
    for (Permit& permit : permits) status == 503 || status == 504 ? permit.drop() : permit.release();
  }

  /// A rule that did not apply to the request has nothing to settle.
  static std::shared_ptr<Adjustments> prepare(OpenCharges* open, std::string_view rule, CountArg cost) {
    checkedAmount("settle", cost);
    if (open == nullptr) return std::make_shared<Adjustments>();
    if (std::count(open->settlingRules->begin(), open->settlingRules->end(), rule) == 0) {
      fail("there is no rule ", quote(rule), " to settle; name one that has `settles` set");
    }
    const auto found = std::find(open->charged.begin(), open->charged.end(), rule);
    if (found == open->charged.end()) return std::make_shared<Adjustments>();
    return open->settlement.settle(static_cast<std::size_t>(found - open->charged.begin()), cost.value);
  }
};

}  // namespace ratekit::http::detail
