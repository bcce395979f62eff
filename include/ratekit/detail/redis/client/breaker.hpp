#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include <ratekit/redis/transport.hpp>

namespace ratekit::redis::detail {

/// A circuit breaker. After three calls in a row got no answer it is open: calls fail at once, and one goes through
/// now and then as a probe. Thread-safe.
class Breaker {
 public:
  /// How many failures had been counted when a call began. Calls that are in flight together share an epoch and count
  /// as one failure, since one lost connection fails them all.
  using Epoch = std::uint64_t;

  /// Nothing if the call must not be made. Otherwise, `record` its reply.
  std::optional<Epoch> admit(Deadline deadline) {
    if (isOpen()) {
      const std::lock_guard lock{mutex_};
      const Deadline now = Deadline::clock::now();
      if (now < nextProbe_) return std::nullopt;
      nextProbe_ = std::min(deadline, now + longestWaitForProbe) + shortestPause;
    }
    return epoch_.load();
  }

  void record(Epoch epoch, const Reply& reply) {
    if (reply.type != Reply::Type::Failure) {
      if (hasFailures()) failures_ = 0;
      return;
    }
    const std::lock_guard lock{mutex_};
    cause_ = reply.text;
    if (epoch != epoch_) return;
    ++epoch_;
    const Deadline now = Deadline::clock::now();
    if (!isOpen()) {
      openedAt_ = now;
      ++failures_;
    }
    // The pause grows with the outage, so a short stall is soon forgiven and a long one costs few callers a timeout.
    nextProbe_ = now + std::clamp<Deadline::duration>((now - openedAt_) / 4, shortestPause, longestPause);
  }

  /// The reply for a call that was not admitted.
  [[nodiscard]] Reply rejection() const {
    const std::lock_guard lock{mutex_};
    return Reply::unsent(cause_);
  }

  /// Admits the next call as a probe.
  void endPause() {
    const std::lock_guard lock{mutex_};
    nextProbe_ = Deadline::min();
  }

  [[nodiscard]] bool hasFailures() const noexcept { return failures_ > 0; }
  [[nodiscard]] bool isOpen() const noexcept { return failures_ >= failuresToOpen; }

 private:
  static constexpr int failuresToOpen = 3;
  static constexpr std::chrono::milliseconds shortestPause{10};
  static constexpr std::chrono::milliseconds longestPause{400};
  static constexpr std::chrono::seconds longestWaitForProbe{1};

  std::atomic<int> failures_{0};
  std::atomic<Epoch> epoch_{0};
  mutable std::mutex mutex_;
  Deadline openedAt_;
  Deadline nextProbe_;
  std::string cause_;
};

}  // namespace ratekit::redis::detail
