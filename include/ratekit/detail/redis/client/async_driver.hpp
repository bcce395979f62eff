#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include <ratekit/detail/redis/client/event_loop.hpp>

namespace ratekit::redis::detail {

/// Hands calls to an event loop, which it starts on the first call in each process. Thread-safe.
class AsyncDriver {
 public:
  void execute(SlotMap& slots, std::string_view key, std::span<const std::string_view> command, Deadline deadline,
               std::function<void(Reply)> done) {
    EventLoop::Calls call;
    std::unique_lock lock{mutex_};
    if (std::string error = ensureLoop(); !error.empty()) {
      lock.unlock();
      return done(Reply::unsent(std::move(error)));
    }
    call.emplace_back(slots, key, command, deadline, std::move(done));
    loop_->add(call);
  }

  /// Fails the calls in flight, and any that their callbacks make.
  void stop() {
    if (!loop_ || fork_.hasForked()) return;
    {
      const std::lock_guard lock{mutex_};
      isStopped_ = true;
    }
    loop_->stop();
  }

 private:
  /// The error, or nothing.
  std::string ensureLoop() {
    if (isStopped_) return std::string{EventLoop::whyStopped};
    if (loop_ && !fork_.hasForked()) return {};
    try {
      // A parent's loop stays owned by a thread that the child lacks, so its callbacks neither run nor are destroyed.
      loop_ = EventLoop::start();
    } catch (const std::system_error& error) {
      return std::string{"cannot start the Redis client's thread: "} + error.what();
    }
    fork_.acknowledgeFork();
    return {};
  }

  ForkSafeMutex mutex_;
  std::shared_ptr<EventLoop> loop_;
  ForkDetector fork_;  // since `loop_` was started
  bool isStopped_ = false;
};

}  // namespace ratekit::redis::detail
