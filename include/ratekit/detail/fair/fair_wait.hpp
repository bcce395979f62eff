#pragma once

#include <memory>
#include <span>
#include <utility>

#include <ratekit/detail/fair/fair_queue.hpp>
#include <ratekit/detail/store/store.hpp>

namespace ratekit::detail {

/// A request in a `FairQueue`, as the store that its `Waiter` asks. It is queued for as long as it lives.
class FairWait final : public Store {
 public:
  FairWait(std::shared_ptr<FairQueue> queue, std::invocable<Time> auto findFlow, bool isValidKey, Count n,
           bool isOnEventLoop)
      : queue_{std::move(queue)},
        request_{.left = n, .isOnEventLoop = isOnEventLoop},
        operation_{this, {}, nullptr, Verb::Take, n},
        isValid_{isValidKey && n >= 0} {
    locate(operation_);
    if (isValid_ && n > 0) queue_->join(findFlow, request_);
  }

  FairWait(const FairWait&) = delete;
  FairWait& operator=(const FairWait&) = delete;
  ~FairWait() { leave(); }

  [[nodiscard]] Operation& operation() noexcept { return operation_; }

  /// True if all of n was served, which may be so even where the waiter gave up.
  bool leave() { return !std::exchange(hasLeft_, true) && isValid_ && queue_->leave(request_); }

  void apply(std::span<Operation> operations) override {
    Operation& take = operations.front();
    take.terms->release = take.terms->now;
    take.result.decision = isValid_ ? queue_->ask(request_, *take.terms) : Decision{false, Reason::Invalid};
    take.result.amount = take.n;
    take.result.isApplied = true;
  }

  /// As a site of its own, the queue is asked with no line locked, and so is free to wake other waiters.
  void locate(Operation& operation) override { operation.location = {queue_.get(), Location::alone}; }
  bool isSameLimit(const Operation& /*a*/, const Operation& /*b*/) override { return true; }
  ClockRef clockOf(const Operation& /*operation*/) override { return queue_->clock(); }
  std::shared_ptr<Line> openLine(const Operation& operation) override { return findLine(operation); }
  std::shared_ptr<Line> findLine(const Operation& /*operation*/) override {
    return {std::shared_ptr<void>{}, &request_.line};
  }

 private:
  std::shared_ptr<FairQueue> queue_;
  FairRequest request_;
  Operation operation_;
  bool isValid_;
  bool hasLeft_ = false;
};

}  // namespace ratekit::detail
