#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <utility>

#include <ratekit/detail/vocabulary/on_exit.hpp>
#include <ratekit/detail/wait/stepper.hpp>

namespace ratekit::detail {

/// Runs a `Stepper` without an event loop: the caller takes the first step, and whichever thread brings a reply takes
/// the next. It has no timer, so it is for jobs that never sleep. It owns itself until `done` has returned.
///
/// A `Job` has `first()`, `next()` and `mayAsk(refused)`, as `Stepper::apply` takes them, and `takeResult()`. Its
/// `keepArguments()` is called only if the run outlasts `start`, and before any other thread takes a step.
template <class Job, class Done>
class CallbackRun final : Signal {
 public:
  /// Makes the job of `arguments`. If that or the first step throws, `done` is not called.
  template <class... Arguments>
  static void start(Done done, Arguments&&... arguments) {
    std::unique_ptr<CallbackRun> run{new CallbackRun{std::move(done)}};
    Job& job = run->job_.emplace(std::forward<Arguments>(arguments)...);
    run->stepper_.apply(
        job.first(), [&job] { return job.next(); }, [&job](const Operation& refused) { return job.mayAsk(refused); });
    if (run->stepper_.step().isDone) return run->complete();
    job.keepArguments();
    if (CallbackRun* const waiting = run.release(); --waiting->stepsDue_ > 0) waiting->takeSteps();
  }

  ~CallbackRun() override { stepper_.release(); }

 private:
  explicit CallbackRun(Done done) : Signal{true}, done_{std::move(done)} {}

  /// Only replies raise this signal, and they hold no lock that a step could need. One that comes during a step is left
  /// to the thread that is stepping, so no thread waits for another.
  void notify() override {
    if (stepsDue_++ == 0) takeSteps();
  }

  void takeSteps() {
    OnExit end{[this] { delete this; }};
    while (!stepper_.step().isDone) {
      if (--stepsDue_ == 0) return end.dismiss();
    }
    complete();
  }

  void complete() {
    auto result = job_->takeResult();
    stepper_.release();
    job_.reset();  // `done` may destroy what the job refers to
    std::move(done_)(std::move(result));
  }

  Done done_;
  std::optional<Job> job_;
  std::atomic<int> stepsDue_{1};  // the first is the caller's
  Stepper stepper_{*this, nullptr};
};

}  // namespace ratekit::detail
