#pragma once

#include <atomic>
#include <chrono>
#include <cstdio>
#include <functional>
#include <string>

#include <ratekit/clock/clock.hpp>
#include <ratekit/detail/vocabulary/text.hpp>
#include <ratekit/redis/transport.hpp>

namespace ratekit::redis::detail {

using namespace ratekit::detail;

/// Of a reply that is not the script's answer.
inline std::string causeOf(const Reply& reply) {
  return reply.text.empty() ? "the reply is not that of a ratekit script" : reply.text;
}

/// Tells a limiter's `onError` why a call failed, or without one, standard error once in 10 s. Thread-safe.
class Complaints {
 public:
  void report(const std::function<void(const std::string&)>& onError, const std::string& limiter,
              const std::string& cause) {
    if (onError) return onError(cause);
    const Time now = toTime(std::chrono::steady_clock::now());
    Time due = next_;
    if (now < due || !next_.compare_exchange_strong(due, after(now, 10'000'000'000))) return;
    std::fprintf(stderr, "ratekit: the Redis limiter %s: %s\n", quote(limiter).c_str(), cause.c_str());
  }

 private:
  std::atomic<Time> next_{longAgo};
};

}  // namespace ratekit::redis::detail
