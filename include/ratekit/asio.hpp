#pragma once

// Waiting without blocking a thread, for Boost.Asio 1.77 or later. Link ratekit::asio.

#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/associated_cancellation_slot.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/dispatch.hpp>
#include <boost/asio/error.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include <ratekit/ratekit.hpp>

namespace ratekit {

namespace detail {

using WaitSignature = void(boost::system::error_code);

/// Runs the steps of a `Wait` on an executor. The pending timer owns it, so it ends with its context at the latest.
template <class Handle, class Handler>
class AsyncWait final : public std::enable_shared_from_this<AsyncWait<Handle, Handler>>, Signal {
 public:
  AsyncWait(const boost::asio::any_io_executor& executor, Handle handle, Count n, Handler handler)
      : executor_{executor},
        timer_{executor},
        work_{boost::asio::get_associated_executor(handler, executor)},
        handler_{std::move(handler)},
        wait_{std::in_place, std::move(handle), WaitRequest{n}, static_cast<Signal&>(*this)},
        timeline_{ClockAccess::timeline(wait_->handle().clock())} {}

  ~AsyncWait() override {
    if (timeline_ != nullptr && wait_) timeline_->unsubscribe(*this);
    wait_.reset();
  }

  /// Takes a place in line at once, so that the order of calls is the order of service.
  void start() {
    if (auto slot = boost::asio::get_associated_cancellation_slot(handler_); slot.is_connected()) {
      slot.assign([weak = this->weak_from_this()](boost::asio::cancellation_type /*any*/) {
        if (const auto self = weak.lock()) self->stop();
      });
    }
    step(false);
  }

 private:
  void notify() override { postStep(false); }
  void dismissed() override { postStep(true); }

  void postStep(bool isDismissal) {
    boost::asio::post(executor_, [weak = this->weak_from_this(), isDismissal] {
      if (const auto self = weak.lock()) self->step(isDismissal);
    });
  }

  void step(bool isDismissal) {
    std::unique_lock lock{mutex_};
    if (!wait_) return;
    // The line dismisses its waiters in order. Completing only after that word keeps the handlers in order too.
    mayComplete_ = mayComplete_ || isDismissal;
    if (timeline_ != nullptr) timeline_->unsubscribe(*this);
    const std::optional<Alarm> alarm = isOver_ ? std::nullopt : wait_->step();
    isOver_ = !alarm;
    if (!isOver_ || !mayComplete_) return sleep(alarm.value_or(Alarm{forever}));

    boost::system::error_code error;
    if (wait_->result().status == Turn::Status::GaveUp) error = boost::asio::error::operation_aborted;
    if (wait_->result().status == Turn::Status::Impossible) error = boost::asio::error::invalid_argument;
    wait_.reset();
    timer_.cancel();
    lock.unlock();
    boost::asio::dispatch(work_.get_executor(), [handler = std::move(handler_), error]() mutable {
      boost::asio::get_associated_cancellation_slot(handler).clear();
      std::move(handler)(error);
    });
    work_.reset();
  }

  void sleep(Alarm alarm) {
    if (timeline_ != nullptr) timeline_->subscribe(*this, alarm.own);
    const Nanos span = timeline_ != nullptr ? forever : until(wait_->handle().now(), alarm.own);
    timer_.expires_after(std::chrono::nanoseconds{least(span, maxPeriod)});
    timer_.async_wait([self = this->shared_from_this()](boost::system::error_code replaced) {
      if (!replaced) self->step(false);
    });
  }

  boost::asio::any_io_executor executor_;
  std::mutex mutex_;
  boost::asio::steady_timer timer_;
  boost::asio::executor_work_guard<boost::asio::associated_executor_t<Handler, boost::asio::any_io_executor>> work_;
  Handler handler_;
  std::optional<Wait<Handle>> wait_;
  Timeline* timeline_;  // null on a real clock
  bool isOver_ = false;
  bool mayComplete_ = false;
};

template <class Handle, class Token>
auto startAsyncWait(const boost::asio::any_io_executor& executor, Handle handle, Count n, Token&& token) {
  using Clock = std::remove_reference_t<decltype(handle.clock())>;
  static_assert(OwnClock<Clock> || ChronoClock<Clock>, "asyncWait needs a std::chrono clock, ManualClock or AnyClock");
  const auto initiate = [executor, n]<class Handler>(Handler&& handler, Handle limit) {
    std::make_shared<AsyncWait<Handle, std::decay_t<Handler>>>(executor, std::move(limit), n,
                                                               std::forward<Handler>(handler))
        ->start();
  };
  return boost::asio::async_initiate<Token, WaitSignature>(initiate, token, std::move(handle));
}

}  // namespace detail

/// `limiter.wait(n)` as an asynchronous operation that completes with `void(error_code)`: `operation_aborted` if it was
/// cancelled, which costs nothing, or `invalid_argument` for a bad request. It shares one line with blocking waiters.
/// The limiter must outlive the operation, even one that its context abandons.
template <detail::Algorithm A, class Clock, boost::asio::completion_token_for<detail::WaitSignature> Token>
auto asyncWait(const boost::asio::any_io_executor& executor, detail::BasicLimiter<A, Clock, Synchronized>& limiter,
               detail::CountArg n, Token&& token) {
  return detail::startAsyncWait(executor, detail::LimiterAccess::handle(limiter), n.value, std::forward<Token>(token));
}

template <class Key, class Clock, boost::asio::completion_token_for<detail::WaitSignature> Token>
auto asyncWait(const boost::asio::any_io_executor& executor, KeyedLimiter<Key, Clock>& limiter,
               detail::KeyView<Key> key, detail::CountArg n, Token&& token) {
  return detail::startAsyncWait(executor, detail::LimiterAccess::handle(limiter, key), n.value,
                                std::forward<Token>(token));
}

}  // namespace ratekit
