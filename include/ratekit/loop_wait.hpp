#pragma once

// Waiting from any event loop: epoll, libuv, a GUI's. It needs only the standard library.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <ratekit/detail/keyed/lists/need_list.hpp>
#include <ratekit/detail/vocabulary/on_exit.hpp>
#include <ratekit/detail/wait/stepper.hpp>
#include <ratekit/need.hpp>

namespace ratekit {

/// `waitAll(needs)` in steps that never block, for limits in memory or in Redis. Call `step()` once to join the line,
/// which blocking and Asio waiters share, and again after each wake-up or timeout until it no longer says `Waiting`.
///
/// For one thread at a time. A limiter in memory must last until the wait has ended or is destroyed. One that has been
/// moved from can only be assigned to or destroyed.
class LoopWait {
 public:
  enum class Status : std::uint8_t {
    Waiting,
    Admitted,    // all is taken, and any leaky delay is over
    Impossible,  // a bad request, such as one above the limit
    Cancelled,
  };

  struct Step {
    Status status = Status::Waiting;
    /// While it is waiting: step again after this long at the latest. It may be zero. With none, only on a wake-up.
    std::optional<std::chrono::nanoseconds> timeout{};
  };

  /// `wake` asks the loop for a step before the timeout. It runs on any thread, with locks held, so it must only pass
  /// the word on, as by writing to an eventfd: it must not throw, block, step, or call a limiter or its clock. It is
  /// not called once a step has reported the end, or the wait is destroyed.
  LoopWait(std::vector<Need> needs, std::function<void()> wake)
      : state_{std::make_unique<State>(std::move(needs), std::move(wake))} {}
  LoopWait(Need need, std::function<void()> wake) : LoopWait{std::vector{std::move(need)}, std::move(wake)} {}

  /// Goes as far as it can. An early step does no harm, and one after the end repeats the outcome.
  [[nodiscard]] Step step() { return state_->step(); }

  /// Leaves the line and gives back what was taken, unless a step has reported the end. It is a step too: `Waiting`
  /// means that Redis has yet to reply, and further steps lead to `Cancelled`. Destruction cancels without those steps,
  /// so the cost may stay taken if a call to Redis is under way.
  Step cancel() { return state_->cancel(); }

 private:
  /// Lines and clocks point at it, so it stays put when the wait is moved.
  class State final : detail::Signal {
   public:
    State(std::vector<Need> needs, std::function<void()> wake)
        : State{std::make_shared<detail::NeedList>(std::move(needs)), std::move(wake)} {}

    ~State() override {
      detail::succeeds([this] { cancel(); });
      stepper_.release();
    }

    Step step() {
      if (status_ != Status::Waiting) return {status_};
      const auto [isDone, timeout] = stepQuietly();
      if (isDone) {
        status_ = outcome();
        stepper_.release();
        return {status_};
      }
      if (raised()) return {status_, std::chrono::nanoseconds{0}};
      if (timeout == detail::forever) return {status_};
      return {status_, std::chrono::nanoseconds{detail::least(timeout, detail::maxPeriod)}};
    }

    Step cancel() {
      if (status_ != Status::Waiting) return {status_};
      isStepping_ = true;
      stepper_.abandon();
      stop();
      return step();
    }

   private:
    State(const std::shared_ptr<detail::NeedList>& list, std::function<void()> wake)
        : Signal{true}, wake_{std::move(wake)}, stepper_{*this, list} {
      if (!wake_) detail::fail("the wake-up callback of a LoopWait is empty; expected a function");
      stepper_.wait(list->operations());
    }

    /// News during a step becomes a timeout of zero. So a wait that is admitted at once costs the loop no wake-up.
    detail::Stepper::Progress stepQuietly() {
      isStepping_ = true;
      const detail::OnExit listen{[this] { isStepping_ = false; }};
      return stepper_.step();
    }

    void notify() override {
      if (!isStepping_) wake_();
    }

    [[nodiscard]] Status outcome() const noexcept {
      if (stopped()) return Status::Cancelled;
      return stepper_.status() == detail::Stepper::Status::Admitted ? Status::Admitted : Status::Impossible;
    }

    std::function<void()> wake_;
    std::atomic<bool> isStepping_{false};
    Status status_ = Status::Waiting;
    detail::Stepper stepper_;
  };

  std::unique_ptr<State> state_;
};

}  // namespace ratekit
