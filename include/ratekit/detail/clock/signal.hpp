#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <mutex>

#include <ratekit/detail/vocabulary/config.hpp>
#include <ratekit/detail/vocabulary/units.hpp>

#if RATEKIT_HAS_STOP_TOKEN
#include <stop_token>
#endif

namespace ratekit::detail {

/// When a waiter wants to look again.
struct Alarm {
  Time own;
  /// When someone ahead of it will. A clock that jumps ahead by itself wakes it then, so as not to jump past that turn
  /// to the timeout of someone further back.
  Time ahead = forever;
  /// The one ahead is on an event loop, which a test may leave standing. Any simulated clock then wakes this one too.
  bool standsIn = false;

  [[nodiscard]] Time earliest() const noexcept { return least(own, ahead); }
};

/// Tells one waiter to look again. It stays raised until the waiter clears it, so no wake-up is lost.
class Signal {
 public:
  explicit Signal(bool isOnEventLoop = false) noexcept : isOnEventLoop_{isOnEventLoop} {}
  Signal(const Signal&) = delete;
  Signal& operator=(const Signal&) = delete;
  virtual ~Signal() = default;

  void raise() {
    if (!raised_.exchange(true)) notify();
  }
  void clear() noexcept { raised_ = false; }
  [[nodiscard]] bool raised() const noexcept { return raised_; }

  [[nodiscard]] bool isOnEventLoop() const noexcept { return isOnEventLoop_; }

  /// Tells the waiter, once, that it has left its line.
  virtual void dismissed() { raise(); }

  /// Tells the waiter to give up.
  void stop() {
    stopped_ = true;
    raise();
  }
  [[nodiscard]] bool stopped() const noexcept { return stopped_; }

 private:
  friend class Timeline;

  /// Runs on any thread, with locks held: it must not call back into a limiter or a clock.
  virtual void notify() = 0;

  std::atomic<bool> raised_{false};
  std::atomic<bool> stopped_{false};
  bool isOnEventLoop_;
  std::size_t sleeperIndex_ = 0;  // where a `Timeline` keeps it
};

/// The signal of a blocked thread.
class ThreadSignal final : public Signal {
 public:
  /// Blocks until the signal is raised, or for `span` of real time.
  void wait(Nanos span = forever) {
    std::unique_lock lock{mutex_};
    if (span == forever) return woken_.wait(lock, [this] { return raised(); });
    woken_.wait_for(lock, std::chrono::nanoseconds{least(span, maxPeriod)}, [this] { return raised(); });
  }

#if RATEKIT_HAS_STOP_TOKEN
  /// A token that is stopped when the signal is next raised: the way to wake a user's `sleepUntil`.
  std::stop_token token() {
    const std::lock_guard lock{mutex_};
    source_ = std::stop_source{};
    if (raised()) source_.request_stop();
    return source_.get_token();
  }
#endif

 private:
  void notify() override {
    const std::lock_guard lock{mutex_};
    woken_.notify_one();
#if RATEKIT_HAS_STOP_TOKEN
    source_.request_stop();
#endif
  }

  std::mutex mutex_;
  std::condition_variable woken_;
#if RATEKIT_HAS_STOP_TOKEN
  std::stop_source source_{std::nostopstate};
#endif
};

}  // namespace ratekit::detail
