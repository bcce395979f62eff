#pragma once

#include <array>
#include <concepts>
#include <span>
#include <utility>
#include <vector>

#include <ratekit/detail/store/arrange.hpp>
#include <ratekit/detail/store/summary.hpp>
#include <ratekit/detail/wait/places.hpp>
#include <ratekit/need.hpp>

// From needs to operations, and from their results to one answer.

namespace ratekit::detail {

inline std::vector<Operation> operationsOf(std::span<const Need> needs) {
  std::vector<Operation> operations;
  operations.reserve(needs.size());
  for (const Need& need : needs) operations.push_back(NeedAccess::operation(need, static_cast<int>(operations.size())));
  return operations;
}

template <std::same_as<Need>... Needs>
std::array<Operation, sizeof...(Needs)> operationsOf(const Needs&... needs) noexcept {
  int index = 0;
  return {NeedAccess::operation(needs, index++)...};
}

/// `arrange`, for a list that is promised one atomic call to each part of a server.
inline std::span<Operation> arrangeNeeds(std::span<Operation> list) {
  const std::span<Operation> operations = arrange(list);
  for (std::size_t i = Transaction::largestCall; i < operations.size(); ++i) {
    const Location& first = operations[i - Transaction::largestCall].location;
    const Location& last = operations[i].location;
    if (last.site != nullptr && last.site == first.site && last.part == first.part && last.part != Location::alone) {
      fail("more than ", Count{Transaction::largestCall}, " needs would go in one Redis call; split the list");
    }
  }
  return operations;
}

template <class Operations>
Decision decideOn(Operations&& list) {
  const std::span<Operation> operations = arrangeNeeds(list);
  applyAll(operations);
  return summarize(operations, Tightest::SmallestShare).decision;
}

template <class Operations, class Stop = NoStop>
WaitResult waitOn(Operations&& list, WaitRequest request, const Stop& stop = {}) {
  const std::span<Operation> operations = arrangeNeeds(list);
  Places places{operations};
  return blockOn(operations, places.items(), request, stop);
}

/// Needs and their operations, for a call that outlasts its arguments.
class NeedList {
 public:
  explicit NeedList(std::vector<Need> needs) : needs_{std::move(needs)}, operations_{operationsOf(needs_)} {
    operations_.resize(arrangeNeeds(operations_).size());
  }
  NeedList(const NeedList&) = delete;
  NeedList& operator=(const NeedList&) = delete;
  ~NeedList() = default;

  [[nodiscard]] std::span<Operation> operations() noexcept { return operations_; }

 private:
  std::vector<Need> needs_;
  std::vector<Operation> operations_;
};

}  // namespace ratekit::detail
