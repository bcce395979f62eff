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

inline bool isMoreRestrictive(const Operation& first, const Operation& second, Tightest tightest) noexcept {
  const Decision& a = first.result.decision;
  const Decision& b = second.result.decision;
  const bool knows = first.result.source != Result::Source::Unanswered;
  if (a.allowed != b.allowed) return b.allowed;
  if (knows != (second.result.source != Result::Source::Unanswered)) return knows;
  if (!a.allowed) return a.retryAfter > b.retryAfter;
  if (tightest == Tightest::SmallestShare) return Share{a.remaining, a.limit} < Share{b.remaining, b.limit};
  const auto repeats = [](const Decision& of, Count n) {
    return of.limit == unlimited ? unlimited : n > 0 ? of.remaining / n : maxCount + 1;
  };
  const Count repeatsOfA = repeats(a, first.n);
  const Count repeatsOfB = repeats(b, second.n);
  return repeatsOfA != repeatsOfB ? repeatsOfA < repeatsOfB : a.resetAfter > b.resetAfter;
}

/// Whose numbers answer for a list that is not empty: refused, the limit with the longest wait; admitted, the tightest.
inline const Operation& decidingLimit(std::span<const Operation> operations, Tightest tightest) noexcept {
  const Operation* deciding = &operations.front();
  for (const Operation& operation : operations.subspan(1)) {
    // Of two that say as much, the one that the caller named first.
    if (operation.index < deciding->index ? !isMoreRestrictive(*deciding, operation, tightest)
                                          : isMoreRestrictive(operation, *deciding, tightest)) {
      deciding = &operation;
    }
  }
  return *deciding;
}

/// The deciding limit's decision. Admitted, it has the longest delay of all, and `StoreDown` if any store was.
inline Decision decisionOf(const Operation& deciding, std::span<const Operation> operations) noexcept {
  const Decision& own = deciding.result.decision;
  Decision decision{own.allowed,    own.reason,     own.limit, own.remaining,
                    own.retryAfter, own.resetAfter, own.delay, deciding.index};
  for (const Operation& operation : own.allowed ? operations : std::span<const Operation>{}) {
    decision.delay = most(decision.delay, operation.result.decision.delay);
    if (operation.result.decision.reason == Reason::StoreDown) decision.reason = Reason::StoreDown;
  }
  return decision;
}

/// The answer of `decideAll`.
inline Decision summarize(std::span<const Operation> operations) noexcept {
  if (operations.empty()) return {.allowed = true, .reason = Reason::Ok, .limit = unlimited, .remaining = unlimited};
  return decisionOf(decidingLimit(operations, Tightest::SmallestShare), operations);
}

}  // namespace ratekit::detail
