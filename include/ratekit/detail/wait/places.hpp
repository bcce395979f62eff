#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include <ratekit/detail/wait/block_on.hpp>

namespace ratekit::detail {

/// The places of a waiter for several limits, in the order in which their lines are locked.
inline std::vector<Place> placesFor(std::span<Operation> operations) {
  std::vector<Place> places;
  places.reserve(operations.size());
  for (Operation& operation : operations) places.push_back(placeFor(operation));
  std::sort(places.begin(), places.end(),
            [](const Place& a, const Place& b) { return std::less{}(a.line.get(), b.line.get()); });
  return places;
}

}  // namespace ratekit::detail
