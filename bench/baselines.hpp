#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>

inline std::int64_t steadyNanos() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

/// The bucket most people write.
struct DoubleBucket {
  double tokens;
  std::int64_t last;

  bool consume(double capacity, double perNano, std::int64_t now) {
    tokens = std::min(capacity, tokens + static_cast<double>(now - last) * perNano);
    last = now;
    if (tokens < 1) return false;
    tokens -= 1;
    return true;
  }
};

class MutexBucket {
 public:
  MutexBucket(std::int64_t capacity, std::int64_t perSecond)
      : capacity_{static_cast<double>(capacity)}, perNano_{static_cast<double>(perSecond) / 1e9} {}

  bool consume() {
    const std::lock_guard lock{mutex_};
    return bucket_.consume(capacity_, perNano_, steadyNanos());
  }

 private:
  double capacity_;
  double perNano_;
  DoubleBucket bucket_{capacity_, steadyNanos()};
  std::mutex mutex_;
};

/// The floor: one word, one compare-and-swap. It rounds the time per token to a nanosecond, so it is not exact.
class OneWordBucket {
 public:
  OneWordBucket(std::int64_t capacity, std::int64_t perSecond)
      : step_{1'000'000'000 / perSecond}, depth_{capacity * step_} {}

  bool consume() {
    const std::int64_t now = steadyNanos();
    std::int64_t full = fullAt_.load(std::memory_order_relaxed);
    while (std::max(full, now) + step_ - now <= depth_) {
      if (fullAt_.compare_exchange_weak(full, std::max(full, now) + step_, std::memory_order_relaxed)) return true;
    }
    return false;
  }

 private:
  std::int64_t step_;
  std::int64_t depth_;
  std::atomic<std::int64_t> fullAt_{0};
};
