#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include <ratekit/detail/wait/completion.hpp>
#include <ratekit/detail/wait/stepper.hpp>

namespace ratekit::detail {
inline namespace RATEKIT_ASIO_NAMESPACE {

/// Runs a `Stepper` on an executor. The pending timer owns it, so it ends with its context at the latest.
class AsyncWait final : public std::enable_shared_from_this<AsyncWait>, Signal {
 public:
  /// What a cancellation does while a call to a server is under way. What that call takes is given back in any case.
  enum class OnCancel : std::uint8_t {
    CompleteAtOnce,  // for operations whose owner keeps their stores alive
    CompleteAfterReply,
    Ignore,
  };

  using FollowUp = Stepper::FollowUp;

  /// `owner` keeps alive the operations and all that they refer to.
  AsyncWait(const asio::any_io_executor& executor, std::shared_ptr<void> owner, Completion<> completion,
            OnCancel onCancel = OnCancel::CompleteAfterReply)
      : Signal{true},
        executor_{executor},
        timer_{executor},
        completion_{std::move(completion)},
        onCancel_{onCancel},
        stepper_{*this, std::move(owner)} {}

  ~AsyncWait() override { stepper_.release(); }

  /// Takes a place in line at once, so that the order of calls is the order of service.
  void wait(std::span<Operation> operations) {
    stepper_.wait(operations);
    start();
  }

  /// Applies the operations once. `then()` reads the results, and says what is left to do.
  void apply(std::span<Operation> operations, std::function<FollowUp()> then,
             std::function<bool(const Operation&)> mayAsk = nullptr) {
    stepper_.apply(operations, std::move(then), std::move(mayAsk));
    start();
  }

 private:
  using Status = WaitResult::Status;

  void start() {
    if (onCancel_ != OnCancel::Ignore) {
      completion_->onCancel([weak = weak_from_this()] {
        if (const auto self = weak.lock()) self->stop();
      });
    }
    step(false);
  }

  void notify() override { postStep(false); }
  void dismissed() override { postStep(true); }

  void postStep(bool isDismissal) {
    asio::post(executor_, [weak = weak_from_this(), isDismissal] {
      if (const auto self = weak.lock()) self->step(isDismissal);
    });
  }

  void step(bool isDismissal) {
    std::unique_lock lock{mutex_};
    if (isOver_) return;
    // A line dismisses its waiters in order. Completing only after that word keeps the handlers in order too.
    mayComplete_ = mayComplete_ || isDismissal;
    const auto [isDone, timeout] = stepper_.step();
    isOver_ = isDone && mayComplete_;
    if (isOver_) {
      stepper_.release();  // the handler may destroy the limiter
      timer_.cancel();
    } else {
      startTimer(timeout);
    }
    const bool abandons = stepper_.awaitsReply() && stopped() && onCancel_ == OnCancel::CompleteAtOnce;
    if (!completion_ || !(isOver_ || abandons)) return;

    ErrorCode error;
    if (abandons || stepper_.status() == Status::GaveUp) error = asio::error::operation_aborted;
    if (!abandons && stepper_.status() == Status::Impossible) error = asio::error::invalid_argument;
    if (abandons) stepper_.abandon();
    Completion<> completion = *std::exchange(completion_, std::nullopt);
    lock.unlock();
    completion.complete(error);
  }

  void startTimer(Nanos span) {
    timer_.expires_after(std::chrono::nanoseconds{least(span, maxPeriod)});
    timer_.async_wait([self = shared_from_this()](ErrorCode replaced) {
      if (!replaced) self->step(false);
    });
  }

  asio::any_io_executor executor_;
  std::mutex mutex_;
  asio::steady_timer timer_;
  std::optional<Completion<>> completion_;  // until it is called
  OnCancel onCancel_;
  Stepper stepper_;
  bool mayComplete_ = false;
  bool isOver_ = false;
};

}  // namespace RATEKIT_ASIO_NAMESPACE
}  // namespace ratekit::detail
