#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <span>
#include <utility>
#include <vector>

#include <ratekit/detail/store/arrange.hpp>
#include <ratekit/detail/store/joint_take.hpp>
#include <ratekit/detail/store/summary.hpp>
#include <ratekit/detail/wait/queue_entries.hpp>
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
  std::span<Operation> operations = list;
  if (!JointTake::attempt(operations)) applyAll(operations = arrangeNeeds(list));
  return summarize(operations);
}

/// Takes, if nobody waits and there is room and no delay. That spares a wait its lines, which for keys are allocated.
inline bool takeWithoutWaiting(std::span<Operation> operations) {
  SmallVector<WaitTerms, 4> terms;
  for (const Operation& operation : operations) {
    if (operation.store->mayBeAwaited(operation)) return false;
    const Time now = operation.store->clockOf(operation).now();
    terms.add({.now = now, .asOf = now, .deadline = now, .clockOffset{}});
  }
  for (std::size_t i = 0; i < operations.size(); ++i) operations[i].terms = &terms.items()[i];
  applyAll(operations);
  for (Operation& operation : operations) operation.terms = nullptr;
  return std::none_of(operations.begin(), operations.end(), [](const Operation& each) { return each.isRefused(); });
}

template <class Operations, class Stop = NoStop>
WaitResult waitOn(Operations&& list, WaitRequest request, const Stop& stop = {}) {
  const std::span<Operation> operations = arrangeNeeds(list);
  if (!stop.stop_requested() && takeWithoutWaiting(operations)) return {WaitResult::Status::Admitted};
  QueueEntries entries{operations};
  return blockOn(operations, entries.items(), request, stop);
}

/// Needs and their operations, for a call that outlasts its arguments.
class NeedList {
 public:
  explicit NeedList(std::vector<Need> needs) : needs_{std::move(needs)}, operations_{operationsOf(needs_)} {
    operations_.resize(arrangeNeeds(operations_).size());
  }
  NeedList(const NeedList&) = delete;
  NeedList& operator=(const NeedList&) = delete;

  [[nodiscard]] std::span<Operation> operations() noexcept { return operations_; }

 private:
  std::vector<Need> needs_;
  std::vector<Operation> operations_;
};

}  // namespace ratekit::detail
