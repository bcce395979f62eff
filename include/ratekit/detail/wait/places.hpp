#pragma once

#include <algorithm>
#include <functional>
#include <span>

#include <ratekit/detail/vocabulary/small_vector.hpp>
#include <ratekit/detail/wait/block_on.hpp>

namespace ratekit::detail {

/// The places of a waiter for several limits, in the order in which their lines are locked.
class Places {
 public:
  explicit Places(std::span<Operation> operations) {
    for (Operation& operation : operations) places_.addMade([&] { return placeFor(operation); });
    const auto precedes = [](const Place& a, const Place& b) { return std::less{}(a.line.get(), b.line.get()); };
    std::sort(items().begin(), items().end(), precedes);
  }

  [[nodiscard]] std::span<Place> items() noexcept { return places_.items(); }

 private:
  SmallVector<Place, 4> places_;
};

}  // namespace ratekit::detail
