#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <vector>

#include <ratekit/detail/clock/signal.hpp>

namespace ratekit::detail {

/// The time that copies of a `ManualClock` share, and those who sleep on it.
class Timeline {
 public:
  explicit Timeline(bool jumps) noexcept : jumps_{jumps} {}

  [[nodiscard]] Time now() const noexcept { return now_; }

  void change(std::regular_invocable<Time> auto next) {
    const std::lock_guard lock{mutex_};
    moveTo(next(now()));
  }

  /// Raises `signal` once it is `time`. The caller must `unsubscribe` before the signal is cleared or destroyed.
  void subscribe(Signal& signal, Time time) {
    const std::lock_guard lock{mutex_};
    sleepers_.push_back({&signal, time});
    if (time != forever && !signal.raised()) {
      if (time <= now()) {
        signal.raise();
      } else if (jumps_) {
        moveTo(time);
      }
    }
    arrived_.notify_all();
  }

  void unsubscribe(Signal& signal) {
    const std::lock_guard lock{mutex_};
    std::erase_if(sleepers_, [&](const Sleeper& sleeper) { return sleeper.signal == &signal; });
  }

  void sleep(Time time, ThreadSignal& signal) {
    subscribe(signal, time);
    signal.wait();
    unsubscribe(signal);
  }

  /// A sleeper stops counting the moment it is woken, not when its thread next runs.
  void awaitSleepers(std::size_t count) {
    std::unique_lock lock{mutex_};
    arrived_.wait(lock, [&] {
      std::size_t asleep = 0;
      for (const Sleeper& sleeper : sleepers_) asleep += sleeper.signal->raised() ? 0U : 1U;
      return asleep >= count;
    });
  }

 private:
  struct Sleeper {
    Signal* signal;
    Time time;
  };

  void moveTo(Time time) {
    now_ = time;
    for (const Sleeper& sleeper : sleepers_) {
      if (sleeper.time <= time && sleeper.time != forever) sleeper.signal->raise();
    }
  }

  std::atomic<Time> now_{0};
  bool jumps_;
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::vector<Sleeper> sleepers_;
};

}  // namespace ratekit::detail
