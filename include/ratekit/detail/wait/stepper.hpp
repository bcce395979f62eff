#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include <ratekit/detail/wait/places.hpp>

namespace ratekit::detail {

/// Drives a `Waiter`, and transactions, in steps that block neither for time nor for a server. Its owner supplies the
/// event loop: it steps again when the signal is raised, or the timeout is over. For one thread at a time.
class Stepper {
 public:
  using Status = WaitResult::Status;

  /// What is to be done between the results and the completion.
  struct FollowUp {
    std::span<Operation> next{};  // to apply, after which it is asked again
    Nanos delay = 0;
  };

  struct Progress {
    bool isDone = false;
    Nanos timeout = forever;  // in real time
  };

  /// `owner` keeps alive the operations and all that they refer to.
  Stepper(Signal& signal, std::shared_ptr<void> owner) noexcept : signal_{signal}, owner_{std::move(owner)} {}
  Stepper(const Stepper&) = delete;
  Stepper& operator=(const Stepper&) = delete;
  ~Stepper() { release(); }

  /// Sets up a wait for the operations. The first step takes its place in line.
  void wait(std::span<Operation> operations) {
    operations_ = operations;
    waiter_.emplace(operations, places_.emplace(operations).items(), WaitRequest{}, signal_);
  }

  /// Sets the operations up to be applied once. `then()` reads the results, and says what is left to do.
  void apply(std::span<Operation> operations, std::function<FollowUp()> then,
             std::function<bool(const Operation&)> mayAsk) {
    operations_ = operations;
    then_ = std::move(then);
    mayAsk_ = std::move(mayAsk);
    begin(operations);
  }

  /// Goes on until it is done, or must wait for a reply or sleep.
  Progress step() {
    using Action = Waiter::Next::Action;
    unsubscribe();
    while (true) {
      if (transaction_ && !finishTransaction()) return {};
      if (then_) {
        readResults();
      } else if (waiter_ && status_ == Status::Waiting) {
        const Waiter::Next next = waiter_->step();
        if (next.action == Action::Sleep) return {.timeout = sleep(next.alarm, *next.clock)};
        if (next.action == Action::Apply) begin(operations_);
        if (next.action == Action::Nothing) status_ = waiter_->result().status;
        if (status_ == Status::Admitted && isAbandoned_) giveBack();
      } else {
        return {.isDone = true};
      }
    }
  }

  /// Says that nobody will act on an admission. One that comes in spite of a stop is then given back.
  void abandon() noexcept { isAbandoned_ = true; }

  /// Lets go of the lines, the clock and the owner. After that, nothing else raises the signal.
  void release() noexcept {
    unsubscribe();
    call_.reset();
    transaction_.reset();
    waiter_.reset();
    places_.reset();
    owner_.reset();
  }

  [[nodiscard]] Status status() const noexcept { return status_; }
  [[nodiscard]] bool awaitsReply() const noexcept { return call_ != nullptr; }

 private:
  void begin(std::span<Operation> operations) { transaction_.emplace(applying_ = operations); }

  bool finishTransaction() {
    const auto mayAsk = [this](const Operation& refused) { return !mayAsk_ || mayAsk_(refused); };
    do {
      signal_.clear();
      if (call_ && !call_->poll()) return false;
      call_.reset();
      const std::span<Operation> batch = transaction_->next(mayAsk);
      if (batch.empty()) break;
      call_ = batch.front().store->start(batch, signal_);
    } while (true);
    transaction_.reset();
    wakeWaiters(applying_);
    return true;
  }

  void readResults() {
    const bool isCancelled = signal_.stopped();
    const auto [next, delay] = isCancelled ? FollowUp{} : then_();
    if (!next.empty()) return begin(next);
    then_ = nullptr;
    if (delay > 0) {
      delayPlace_.emplace(Place{operations_.data(), std::make_shared<Line>(), ClockRef{realTime_}});
      waiter_.emplace(operations_, *delayPlace_, delay, signal_);
      return;
    }
    if (isCancelled) giveBack();
    signal_.dismissed();
  }

  void giveBack() {
    status_ = Status::GaveUp;
    for (Operation& operation : operations_) {
      operation.verb = Verb::Undo;
      operation.terms = nullptr;
    }
    begin(operations_);
  }

  /// The real time to sleep for. A simulated clock raises the signal instead.
  Nanos sleep(Alarm alarm, const ClockRef& clock) {
    timeline_ = clock.timeline();
    if (timeline_ == nullptr) return alarm.own == forever ? forever : until(clock.now(), alarm.own);
    timeline_->subscribe(signal_, {alarm.own});
    return forever;
  }

  void unsubscribe() noexcept {
    if (timeline_ != nullptr) std::exchange(timeline_, nullptr)->unsubscribe(signal_);
  }

  Signal& signal_;
  std::shared_ptr<void> owner_;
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
  bool isAbandoned_ = false;
};

}  // namespace ratekit::detail
