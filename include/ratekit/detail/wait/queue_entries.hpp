#pragma once

#include <algorithm>
#include <span>

#include <ratekit/detail/vocabulary/small_vector.hpp>
#include <ratekit/detail/wait/block_on.hpp>

namespace ratekit::detail {

/// The entries of a waiter for several limits, in the order in which their lines are locked.
class QueueEntries {
 public:
  explicit QueueEntries(std::span<Operation> operations) {
    for (Operation& operation : operations) entries_.addMade([&] { return entryFor(operation); });
    const auto precedes = [](const QueueEntry& a, const QueueEntry& b) { return a.line < b.line; };
    std::sort(items().begin(), items().end(), precedes);
  }

  [[nodiscard]] std::span<QueueEntry> items() noexcept { return entries_.items(); }

 private:
  SmallVector<QueueEntry, 4> entries_;
};

}  // namespace ratekit::detail
