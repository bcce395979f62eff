#pragma once

#include <memory>
#include <span>
#include <utility>

#include <ratekit/detail/fair/fair_queue.hpp>
#include <ratekit/detail/wait/wait_only_store.hpp>

namespace ratekit::detail {

/// A request in a `FairQueue`, as the store that its `Waiter` asks. It is queued for as long as it lives.
class FairWait final : public WaitOnlyStore {
 public:
  /// As a site of its own, the queue is asked with no line locked, and so is free to wake other waiters.
  FairWait(std::shared_ptr<FairQueue> queue, std::invocable<Time> auto findFlow, bool isValidKey, Count n,
           bool isOnEventLoop)
      : WaitOnlyStore{queue.get()},
        queue_{std::move(queue)},
        request_{.left = n, .isOnEventLoop = isOnEventLoop},
        operation_{takeOf(n)},
        isValid_{isValidKey && n >= 0} {
    setLine(request_.line);
    if (isValid_ && n > 0) queue_->join(findFlow, request_);
  }

  ~FairWait() { leave(); }

  [[nodiscard]] Operation& operation() noexcept { return operation_; }

  /// True if all of n was served, which may be so even where the waiter gave up.
  bool leave() { return !std::exchange(hasLeft_, true) && isValid_ && queue_->leave(request_); }

  void apply(std::span<Operation> operations) override {
    Operation& take = operations.front();
    setAnswer(take, isValid_ ? queue_->ask(request_, *take.terms) : Decision{false, Reason::Invalid});
  }

  ClockRef clockOf(const Operation& /*operation*/) override { return queue_->clock(); }

 private:
  std::shared_ptr<FairQueue> queue_;
  FairRequest request_;
  Operation operation_;
  bool isValid_;
  bool hasLeft_ = false;
};

}  // namespace ratekit::detail
