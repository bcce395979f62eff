#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/error.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include <ratekit/detail/wait/completion.hpp>
#include <ratekit/detail/wait/places.hpp>

namespace ratekit::detail {

/// Drives a `Waiter` on an executor. The pending timer owns it, so it ends with its context at the latest.
class AsyncWait final : public std::enable_shared_from_this<AsyncWait>, Signal {
 public:
  /// `owner` keeps alive the operations and all that they refer to.
  AsyncWait(const boost::asio::any_io_executor& executor, std::shared_ptr<void> owner, Completion<> completion)
      : Signal{true},
        executor_{executor},
        timer_{executor},
        owner_{std::move(owner)},
        completion_{std::move(completion)} {}

  ~AsyncWait() override {
    unsubscribe();
    waiter_.reset();
  }

  /// Takes a place in line at once, so that the order of calls is the order of service.
  void wait(std::span<Operation> operations) {
    waiter_.emplace(operations, places_.emplace(operations).items(), WaitRequest{}, static_cast<Signal&>(*this));
    start();
  }

  /// For operations that are taken already.
  void sitOut(std::span<Operation> operations, ClockRef clock, Nanos delay) {
    waiter_.emplace(operations, delayPlace_.emplace(Place{operations.data(), std::make_shared<Line>(), clock}), delay,
                    static_cast<Signal&>(*this));
    start();
  }

 private:
  void start() {
    completion_.onCancel([weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->stop();
    });
    step(false);
  }

  void notify() override { postStep(false); }
  void dismissed() override { postStep(true); }

  void postStep(bool isDismissal) {
    boost::asio::post(executor_, [weak = weak_from_this(), isDismissal] {
      if (const auto self = weak.lock()) self->step(isDismissal);
    });
  }

  void step(bool isDismissal) {
    using Action = Waiter::Next::Action;
    std::unique_lock lock{mutex_};
    if (!waiter_) return;
    // The line dismisses its waiters in order. Completing only after that word keeps the handlers in order too.
    mayComplete_ = mayComplete_ || isDismissal;
    unsubscribe();
    Waiter::Next next = waiter_->step();
    for (; next.action == Action::Apply; next = waiter_->step()) applyAll(waiter_->operations());
    if (next.action == Action::Sleep) return sleep(next.alarm, *next.clock);
    if (!mayComplete_) return startTimer(forever);

    boost::system::error_code error;
    if (waiter_->result().status == WaitResult::Status::GaveUp) error = boost::asio::error::operation_aborted;
    if (waiter_->result().status == WaitResult::Status::Impossible) error = boost::asio::error::invalid_argument;
    waiter_.reset();
    places_.reset();  // the handler may destroy the limiter
    owner_.reset();
    timer_.cancel();
    lock.unlock();
    completion_.complete(error);
  }

  void sleep(Alarm alarm, const ClockRef& clock) {
    timeline_ = clock.timeline();
    if (timeline_ != nullptr) timeline_->subscribe(*this, {alarm.own});
    startTimer(timeline_ != nullptr ? forever : until(clock.now(), alarm.own));
  }

  void startTimer(Nanos span) {
    timer_.expires_after(std::chrono::nanoseconds{least(span, maxPeriod)});
    timer_.async_wait([self = shared_from_this()](boost::system::error_code replaced) {
      if (!replaced) self->step(false);
    });
  }

  void unsubscribe() noexcept {
    if (timeline_ != nullptr) std::exchange(timeline_, nullptr)->unsubscribe(*this);
  }

  boost::asio::any_io_executor executor_;
  std::mutex mutex_;
  boost::asio::steady_timer timer_;
  std::shared_ptr<void> owner_;
  Completion<> completion_;
  std::optional<Places> places_;
  std::optional<Place> delayPlace_;
  std::optional<Waiter> waiter_;
  Timeline* timeline_ = nullptr;  // that it sleeps on
  bool mayComplete_ = false;
};

}  // namespace ratekit::detail
