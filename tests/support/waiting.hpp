#pragma once

#include <chrono>
#include <future>

#include <ratekit/clock/manual_clock.hpp>

/// Starts `wait` on a thread, and returns once it is the `nth` to sleep on `clock`.
template <class Wait>
auto asleep(const ratekit::ManualClock& clock, int nth, Wait wait) {
  auto result = std::async(std::launch::async, wait);
  clock.awaitSleepers(nth);
  return result;
}

template <class T>
bool isDone(const std::future<T>& result) {
  return result.wait_for(std::chrono::seconds{0}) == std::future_status::ready;
}
