#pragma once

#include <chrono>
#include <functional>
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

/// Drives a `Waiter`, and transactions, on an executor. The pending timer owns it, so it ends with its context at the
/// latest.
class AsyncWait final : public std::enable_shared_from_this<AsyncWait>, Signal {
 public:
  /// What a cancellation does while a call to a server is under way. What that call takes is given back in any case.
  enum class OnCancel : std::uint8_t {
    CompleteAtOnce,  // for operations whose owner keeps their stores alive
    CompleteAfterReply,
    Ignore,
  };

  /// What is to be done between the results and the completion.
  struct FollowUp {
    std::span<Operation> next{};  // to apply, after which it is asked again
    Nanos delay = 0;
  };

  /// `owner` keeps alive the operations and all that they refer to.
  AsyncWait(const boost::asio::any_io_executor& executor, std::shared_ptr<void> owner, Completion<> completion,
            OnCancel onCancel = OnCancel::CompleteAfterReply)
      : Signal{true},
        executor_{executor},
        timer_{executor},
        owner_{std::move(owner)},
        completion_{std::move(completion)},
        onCancel_{onCancel} {}

  ~AsyncWait() override { release(); }

  /// Takes a place in line at once, so that the order of calls is the order of service.
  void wait(std::span<Operation> operations) {
    operations_ = operations;
    waiter_.emplace(operations, places_.emplace(operations).items(), WaitRequest{}, static_cast<Signal&>(*this));
    start();
  }

  /// Applies the operations once. `then()` reads the results, and says what is left to do.
  void apply(std::span<Operation> operations, std::function<FollowUp()> then,
             std::function<bool(const Operation&)> mayAsk = nullptr) {
    operations_ = operations;
    then_ = std::move(then);
    mayAsk_ = std::move(mayAsk);
    begin(operations);
    start();
  }

 private:
  using Action = Waiter::Next::Action;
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
    boost::asio::post(executor_, [weak = weak_from_this(), isDismissal] {
      if (const auto self = weak.lock()) self->step(isDismissal);
    });
  }

  void step(bool isDismissal) {
    std::unique_lock lock{mutex_};
    if (isOver_) return;
    // A line dismisses its waiters in order. Completing only after that word keeps the handlers in order too.
    mayComplete_ = mayComplete_ || isDismissal;
    unsubscribe();
    const bool isDone = advance();
    isOver_ = isDone && mayComplete_;
    if (isOver_) {
      release();  // the handler may destroy the limiter
      timer_.cancel();
    } else if (isDone || call_) {
      startTimer(forever);
    }
    const bool abandons = call_ && stopped() && onCancel_ == OnCancel::CompleteAtOnce;
    if (!completion_ || !(isOver_ || abandons)) return;

    boost::system::error_code error;
    if (abandons || status_ == Status::GaveUp) error = boost::asio::error::operation_aborted;
    if (!abandons && status_ == Status::Impossible) error = boost::asio::error::invalid_argument;
    Completion<> completion = *std::exchange(completion_, std::nullopt);
    lock.unlock();
    completion.complete(error);
  }

  /// Goes on until it must wait for a reply or sleep. True once nothing is left to do.
  bool advance() {
    while (true) {
      if (transaction_ && !finishTransaction()) return false;
      if (then_) {
        readResults();
      } else if (waiter_ && status_ == Status::Waiting) {
        const Waiter::Next next = waiter_->step();
        if (next.action == Action::Sleep) return sleep(next.alarm, *next.clock), false;
        if (next.action == Action::Apply) begin(operations_);
        if (next.action == Action::Nothing) status_ = waiter_->result().status;
        // Its handler has already been told that it was cancelled.
        if (status_ == Status::Admitted && !completion_) giveBack();
      } else {
        return true;
      }
    }
  }

  void begin(std::span<Operation> operations) { transaction_.emplace(applying_ = operations); }

  bool finishTransaction() {
    const auto mayAsk = [this](const Operation& refused) { return !mayAsk_ || mayAsk_(refused); };
    do {
      clear();
      if (call_ && !call_->poll()) return false;
      call_.reset();
      const std::span<Operation> batch = transaction_->next(mayAsk);
      if (batch.empty()) break;
      call_ = batch.front().store->start(batch, *this);
    } while (true);
    transaction_.reset();
    wakeWaiters(applying_);
    return true;
  }

  void readResults() {
    const bool isCancelled = stopped();
    const auto [next, delay] = isCancelled ? FollowUp{} : then_();
    if (!next.empty()) return begin(next);
    then_ = nullptr;
    if (delay > 0) {
      delayPlace_.emplace(Place{operations_.data(), std::make_shared<Line>(), ClockRef{realTime_}});
      waiter_.emplace(operations_, *delayPlace_, delay, static_cast<Signal&>(*this));
      return;
    }
    if (isCancelled) giveBack();
    dismissed();
  }

  void giveBack() {
    status_ = Status::GaveUp;
    for (Operation& operation : operations_) {
      operation.verb = Verb::Undo;
      operation.terms = nullptr;
    }
    begin(operations_);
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

  void release() noexcept {
    unsubscribe();
    call_.reset();
    transaction_.reset();
    waiter_.reset();
    places_.reset();
    owner_.reset();
  }

  boost::asio::any_io_executor executor_;
  std::mutex mutex_;
  boost::asio::steady_timer timer_;
  std::shared_ptr<void> owner_;
  std::optional<Completion<>> completion_;  // until it is called
  OnCancel onCancel_;
  std::span<Operation> operations_;

  std::optional<Transaction> transaction_;
  std::span<Operation> applying_;  // those of the transaction
  std::unique_ptr<RemoteCall> call_;
  std::function<bool(const Operation&)> mayAsk_;
  std::function<FollowUp()> then_;

  std::optional<Places> places_;
  std::optional<Place> delayPlace_;
  ClockHolder<std::chrono::steady_clock> realTime_{{}};
  std::optional<Waiter> waiter_;
  Timeline* timeline_ = nullptr;  // that it sleeps on

  Status status_ = Status::Waiting;
  bool mayComplete_ = false;
  bool isOver_ = false;
};

}  // namespace ratekit::detail
