#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <thread>
#include <vector>

#include <ratekit/detail/vocabulary/on_exit.hpp>

namespace ratekit::redis::detail {

/// Runs `call(0)` to `call(count - 1)`, each of which blocks for a round trip, on as many threads as it takes to be
/// done in about `budget`: most often on this one alone. `call` returns whether it was answered.
///
/// Threads overlap the round trips of any transport, also of one that can only block.
inline void runOverlapped(std::size_t count, std::chrono::nanoseconds budget,
                          const std::function<bool(std::size_t)>& call) {
  using Clock = std::chrono::steady_clock;
  constexpr std::size_t sampleSize = 8;
  constexpr double maxThreads = 256;

  std::atomic<std::size_t> next{0};
  const auto isAnswered = [&](std::size_t i) {
    bool answered = false;
    ratekit::detail::succeeds([&] { answered = call(i); });
    return answered;
  };

  // Timed alone: where a transport queues its callers, each new thread would seem to call for yet more.
  const Clock::time_point start = Clock::now();
  std::size_t answers = 0;
  while (next < count && answers < sampleSize && (answers == 0 || Clock::now() - start < budget / 8)) {
    answers += isAnswered(next++) ? 1U : 0U;
  }
  if (next == count) return;
  const std::chrono::duration<double> roundTrip = (Clock::now() - start) / static_cast<double>(answers);
  const auto left = static_cast<double>(count - next);
  const auto wanted = static_cast<std::size_t>(std::min({left * roundTrip / budget, left - 1, maxThreads - 1}));

  const auto work = [&] {
    for (std::size_t i = next++; i < count; i = next++) isAnswered(i);
  };
  std::vector<std::thread> helpers;
  ratekit::detail::succeeds([&] {
    while (helpers.size() < wanted) helpers.emplace_back(work);
  });
  work();
  for (std::thread& helper : helpers) helper.join();
}

}  // namespace ratekit::redis::detail
