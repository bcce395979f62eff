#pragma once

#include <cstdint>
#include <span>

#include <ratekit/detail/store/operation.hpp>
#include <ratekit/detail/vocabulary/share.hpp>

namespace ratekit::detail {

/// Which of several limits that all admit is the tightest.
enum class Tightest : std::uint8_t {
  SmallestShare,
  FewestRepeats,  // of this very request; of two such, the one that takes longer to come to rest
};

/// One answer for a list of requests.
struct Summary {
  const Operation* speaker = nullptr;  // whose numbers the decision has; null for an empty list
  Decision decision{.allowed = true, .reason = Reason::Ok, .limit = unlimited, .remaining = unlimited};
};

inline bool saysMore(const Operation& first, const Operation& second, Tightest tightest) noexcept {
  const Decision& a = first.result.decision;
  const Decision& b = second.result.decision;
  const bool knows = first.result.source != Result::Source::Nobody;
  if (a.allowed != b.allowed) return b.allowed;
  if (knows != (second.result.source != Result::Source::Nobody)) return knows;
  if (!a.allowed) return a.retryAfter > b.retryAfter;
  if (tightest == Tightest::SmallestShare) return Share{a.remaining, a.limit} < Share{b.remaining, b.limit};
  const auto repeats = [](const Decision& of, Count n) {
    return of.limit == unlimited ? unlimited : n > 0 ? of.remaining / n : maxCount + 1;
  };
  const Count repeatsOfA = repeats(a, first.n);
  const Count repeatsOfB = repeats(b, second.n);
  return repeatsOfA != repeatsOfB ? repeatsOfA < repeatsOfB : a.resetAfter > b.resetAfter;
}

/// Refused, the limit with the longest wait speaks. Admitted, the tightest does, with the longest delay, and with
/// `StoreDown` if any store was.
inline Summary summarize(std::span<const Operation> operations, Tightest tightest) noexcept {
  Summary summary;
  for (const Operation& operation : operations) {
    const Operation* speaker = summary.speaker;
    if (speaker == nullptr || saysMore(operation, *speaker, tightest) ||
        (operation.index < speaker->index && !saysMore(*speaker, operation, tightest))) {
      summary.speaker = &operation;
    }
  }
  if (summary.speaker == nullptr) return summary;
  Decision& decision = summary.decision = summary.speaker->result.decision;
  decision.index = summary.speaker->index;
  for (const Operation& operation : decision.allowed ? operations : std::span<const Operation>{}) {
    decision.delay = most(decision.delay, operation.result.decision.delay);
    if (operation.result.decision.reason == Reason::StoreDown) decision.reason = Reason::StoreDown;
  }
  return summary;
}

}  // namespace ratekit::detail
