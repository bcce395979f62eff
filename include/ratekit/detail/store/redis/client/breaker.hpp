#pragma once

#include <atomic>
#include <chrono>
#include <concepts>
#include <mutex>
#include <string>

#include <ratekit/redis/transport.hpp>

namespace ratekit::redis::detail {

/// After three calls in a row got no answer, fails at once, and lets one call through now and then as a probe.
class Breaker {
 public:
  Reply guard(Deadline deadline, std::invocable auto call) {
    if (failures_ >= patience) {
      const std::lock_guard lock{mutex_};
      const Deadline now = Deadline::clock::now();
      if (now < nextProbe_) return Reply::failure(cause_);
      nextProbe_ = deadline < now + longestPause ? deadline + pause : now + longestPause;
    }
    Reply reply = call();
    if (reply.type == Reply::Type::Failure) {
      const std::lock_guard lock{mutex_};
      if (failures_ < patience) ++failures_;
      cause_ = reply.text;
      nextProbe_ = Deadline::clock::now() + pause;
    } else if (failures_ > 0) {
      failures_ = 0;
    }
    return reply;
  }

 private:
  static constexpr int patience = 3;
  static constexpr std::chrono::milliseconds pause{400};
  static constexpr std::chrono::seconds longestPause{1};

  std::atomic<int> failures_{0};
  std::mutex mutex_;
  Deadline nextProbe_;
  std::string cause_;
};

}  // namespace ratekit::redis::detail
