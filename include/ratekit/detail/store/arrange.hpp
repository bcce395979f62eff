#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <tuple>

#include <ratekit/detail/store/ledger.hpp>
#include <ratekit/detail/store/store.hpp>
#include <ratekit/policy.hpp>

namespace ratekit::detail {

/// A limit that is named twice pays the sum, under the smaller of two policies. One negative cost spoils it.
inline void mergeInto(Operation& kept, const Operation& repeat) {
  kept.n = least(kept.n, repeat.n) < 0 ? -1 : after(kept.n, repeat.n);
  if (kept.receipt == nullptr) {
    kept.receipt = repeat.receipt;
  } else if (repeat.receipt != nullptr) {
    repeat.receipt->sharedWith = kept.receipt;
    ++kept.receipt->parts;
  }
  const auto capacityOf = [](const Operation& of) {
    return of.policy != nullptr ? of.policy->capacity() : of.store->ownCapacity(of);
  };
  if (repeat.policy != kept.policy && capacityOf(repeat) < capacityOf(kept)) kept.policy = repeat.policy;
}

inline auto rank(const Operation& of) noexcept {
  return std::tuple{reinterpret_cast<std::uintptr_t>(of.location.site), of.location.part, of.location.hash};
}

inline void sortByLocation(std::span<Operation> operations) {
  for (Operation& operation : operations) operation.store->locate(operation);
  const auto precedes = [](const Operation& a, const Operation& b) {
    return rank(a) != rank(b) ? rank(a) < rank(b) : a.index < b.index;
  };
  if (operations.size() == 2 && precedes(operations[1], operations[0])) {
    std::swap(operations[0], operations[1]);  // the usual case, at a third of the cost
  } else if (!std::is_sorted(operations.begin(), operations.end(), precedes)) {
    std::sort(operations.begin(), operations.end(), precedes);
  }
}

/// Makes a list fit for a `Transaction`: sorts it by location, and merges repeats. Returns the part that is left.
/// Each operation's `index` still says where the caller named it, and `onMerge(kept, repeat)` is told of those that go.
inline std::span<Operation> arrange(std::span<Operation> operations,
                                    std::invocable<const Operation&, const Operation&> auto onMerge) {
  sortByLocation(operations);
  std::size_t size = 0;
  for (Operation& operation : operations) {
    Operation* same = nullptr;
    for (std::size_t i = size; same == nullptr && i > 0 && rank(operations[i - 1]) == rank(operation); --i) {
      if (operation.store->isSameLimit(operations[i - 1], operation)) same = &operations[i - 1];
    }
    if (same != nullptr) {
      mergeInto(*same, operation);
      onMerge(*same, operation);
    } else if (&operations[size++] != &operation) {
      operations[size - 1] = operation;
    }
  }
  return operations.first(size);
}

inline std::span<Operation> arrange(std::span<Operation> operations) {
  return arrange(operations, [](const Operation& /*kept*/, const Operation& /*repeat*/) {});
}

}  // namespace ratekit::detail
