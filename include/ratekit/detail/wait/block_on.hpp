#pragma once

#include <concepts>
#include <memory>
#include <span>

#include <ratekit/detail/store/transaction.hpp>
#include <ratekit/detail/wait/waiter.hpp>

// Driving a transaction, and a waiter, on the calling thread.

namespace ratekit::detail {

/// Nobody arranges a list of one, so its operation may have no location yet.
inline void ensureLocated(Operation& operation) {
  if (operation.location.part == 0 && operation.isInMemory()) operation.store->locate(operation);
}

inline void wakeWaiters(Operation& operation, Change change) {
  ensureLocated(operation);
  if (const std::shared_ptr<Line> line = operation.store->findLine(operation)) {
    Waiter::wake(*line, operation.store->clockOf(operation), change);
  }
  for (const std::shared_ptr<Line>& line : operation.store->findOtherLines(operation)) {
    Waiter::wake(*line, operation.store->clockOf(operation), change == Change::Blocked ? change : Change::Eased);
  }
}

/// Tells those who wait about what a finished transaction changed.
inline void wakeWaiters(std::span<Operation> operations) {
  for (Operation& operation : operations) {
    if (operation.isRequest() || operation.verb == Verb::Charge) continue;
    wakeWaiters(operation, operation.verb == Verb::Reset   ? Change::Restarted
                           : operation.verb == Verb::Block ? Change::Blocked
                                                           : Change::Eased);
  }
}

/// Applies operations all or nothing. See `Transaction`.
inline void applyAll(std::span<Operation> operations, std::predicate<const Operation&> auto mayAsk) {
  {
    Transaction transaction{operations};
    for (std::span<Operation> batch; !(batch = transaction.next(mayAsk)).empty();) batch.front().store->apply(batch);
  }
  wakeWaiters(operations);
}

inline void applyAll(std::span<Operation> operations) {
  applyAll(operations, [](const Operation& /*refused*/) { return true; });
}

inline Result applyOne(Operation operation) {
  applyAll({&operation, 1});
  return operation.result;
}

/// An entry for an operation that has been located.
inline QueueEntry entryFor(Operation& operation) {
  return {&operation, operation.store->openLine(operation), operation.store->clockOf(operation)};
}

/// A thread must not queue behind a waiter whose reply only it can deliver, so there a wait gets lines of its own.
inline void avoidDeadlock(std::span<QueueEntry> entries) {
  bool deliversReplies = false;
  for (const QueueEntry& entry : entries) deliversReplies |= entry.operation->store->repliesOnThisThread();
  for (QueueEntry& entry : deliversReplies ? entries : std::span<QueueEntry>{}) entry.line = std::make_shared<Line>();
}

inline WaitResult blockOn(std::span<Operation> operations, std::span<QueueEntry> entries, WaitRequest request,
                          ThreadSignal& signal) {
  using Action = Waiter::Next::Action;
  avoidDeadlock(entries);
  Waiter waiter{operations, entries, request, signal};
  for (Waiter::Next next = waiter.step(); next.action != Action::Nothing; next = waiter.step()) {
    if (next.action == Action::Apply) {
      applyAll(waiter.operations());
    } else {
      next.clock->sleep(next.alarm, signal);
    }
  }
  return waiter.result();
}

/// What stands for a stop token in a wait that has none.
struct NoStop {
  static constexpr bool stop_requested() noexcept { return false; }  // NOLINT(readability-identifier-naming)
};

inline WaitResult blockOn(std::span<Operation> operations, std::span<QueueEntry> entries, WaitRequest request,
                          NoStop /*stop*/ = {}) {
  ThreadSignal signal;
  return blockOn(operations, entries, request, signal);
}

#if RATEKIT_HAS_STOP_TOKEN
inline WaitResult blockOn(std::span<Operation> operations, std::span<QueueEntry> entries, WaitRequest request,
                          const std::stop_token& stop) {
  ThreadSignal signal;
  const std::stop_callback wake{stop, [&signal] { signal.stop(); }};
  return blockOn(operations, entries, request, signal);
}
#endif

template <class Stop = NoStop>
WaitResult blockOn(Operation operation, WaitRequest request, const Stop& stop = {}) {
  operation.store->locate(operation);
  QueueEntry entry = entryFor(operation);
  return blockOn({&operation, 1}, {&entry, 1}, request, stop);
}

}  // namespace ratekit::detail
