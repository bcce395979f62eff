#pragma once

#include <span>
#include <utility>

#include <ratekit/detail/wait/block_on.hpp>
#include <ratekit/detail/wait/wait_only_store.hpp>
#include <ratekit/permit.hpp>

namespace ratekit::detail {

/// One wait for a permit, as the store that a `Waiter` asks. What it takes is a `Permit` at once, so however the wait
/// ends, no place is lost. It must outlive its waiter.
class PermitWait : public WaitOnlyStore {
 public:
  /// False if the queue was full. Then there is nothing to wait for.
  [[nodiscard]] bool hasJoined() const noexcept { return line() != nullptr; }
  /// The waiter must be given this very one, not a copy.
  [[nodiscard]] Operation& operation() noexcept { return operation_; }
  /// The outcome, once the waiter is gone.
  Permit takePermit() noexcept { return std::move(permit_); }

  void apply(std::span<Operation> /*operations*/) final { answer(attempt(operation_.n, isFirst())); }

  ClockRef clockOf(const Operation& /*operation*/) final { return clock_; }

 protected:
  /// `site` is null in memory.
  PermitWait(Count n, ClockRef clock, const void* site = nullptr) noexcept
      : WaitOnlyStore{site}, operation_{takeOf(n)}, clock_{clock} {}
  ~PermitWait() = default;

  [[nodiscard]] bool isFirst() const noexcept {
    return operation_.verb == Verb::Take && operation_.terms->reserved == 0;
  }

  void answer(Permit permit) noexcept {
    permit_ = std::move(permit);
    const bool isAdmitted = permit_ && operation_.verb == Verb::Take;
    const bool goesOn = !permit_ && isWorthWaiting(permit_.reason());
    // `Invalid` makes a waiter leave from anywhere in its line. The permit has the true outcome.
    const Reason reason = isAdmitted ? Reason::Ok : goesOn ? Reason::Limited : Reason::Invalid;
    setAnswer(operation_, {isAdmitted, reason});
    operation_.terms->dueAt = after(operation_.terms->now, pollInterval());
  }

 private:
  /// Takes the places if it is this waiter's turn. In memory this runs under the line's lock, on any thread.
  virtual Permit attempt(Count n, bool isItsTurn) = 0;
  [[nodiscard]] virtual bool isWorthWaiting(Reason refusal) const noexcept { return refusal == Reason::Limited; }
  /// For places whose release wakes nobody in this process.
  [[nodiscard]] virtual Nanos pollInterval() const noexcept { return forever; }

  Operation operation_;
  ClockRef clock_;
  Permit permit_;
};

/// A setting that is a count, or `unlimited`.
inline Count checkedBound(const char* setting, Count bound) {
  return bound == unlimited ? bound : checkedCount(setting, bound);
}

}  // namespace ratekit::detail
