#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <thread>
#include <vector>

#include <ratekit/ratekit.hpp>

/// Makes each limiter from "so many per period", so that one test can serve all five.
template <template <class, class> class Bucket>
struct BucketKind {
  template <class Clock, class Threading = ratekit::Synchronized>
  static Bucket<Clock, Threading> make(std::int64_t limit, std::chrono::nanoseconds period, Clock clock) {
    return {limit, ratekit::Rate{limit, period}, clock};
  }
};

template <template <class, class> class Window>
struct WindowKind {
  template <class Clock, class Threading = ratekit::Synchronized>
  static Window<Clock, Threading> make(std::int64_t limit, std::chrono::nanoseconds period, Clock clock) {
    return {limit, period, clock};
  }
};

struct Token : BucketKind<ratekit::TokenBucket> {};
struct Leaky : BucketKind<ratekit::LeakyBucket> {};
struct Fixed : WindowKind<ratekit::FixedWindow> {};
struct Log : WindowKind<ratekit::SlidingLog> {};
struct Counter : WindowKind<ratekit::SlidingCounter> {};

#define ALL_KINDS Token, Leaky, Fixed, Log, Counter

/// `rate`, as in "5/min", under each of the five algorithms.
inline std::vector<ratekit::Policy> allPolicies(const std::string& rate) {
  std::vector<ratekit::Policy> policies;
  for (const char* name : {"token-bucket ", "leaky-bucket ", "fixed-window ", "sliding-log ", "sliding-counter "}) {
    policies.push_back(ratekit::Policy::parse(name + rate));
  }
  return policies;
}

/// How many of `tries` calls of `consume(key...)` are admitted.
template <class L, class... Key>
int admittedOf(int tries, L& limiter, const Key&... key) {
  int admitted = 0;
  for (int i = 0; i < tries; ++i) admitted += limiter.consume(key...) ? 1 : 0;
  return admitted;
}

/// Runs `body(index)` on `count` threads, and waits for them.
template <class Body>
void onThreads(int count, Body body) {
  std::vector<std::thread> threads;
  threads.reserve(static_cast<std::size_t>(count));
  for (int i = 0; i < count; ++i) threads.emplace_back(body, i);
  for (std::thread& thread : threads) thread.join();
}

inline std::chrono::nanoseconds timeOf(const ratekit::ManualClock& clock) { return clock.now().time_since_epoch(); }
