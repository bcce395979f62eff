#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <deque>
#include <map>
#include <numbers>
#include <numeric>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include <ratekit/adaptive_limiter.hpp>

/// An `AdaptiveLimiter` in front of workers with a queue, in simulated time. Times are in seconds.
namespace simulation {

inline constexpr int unbounded = 1'000'000;
inline constexpr double timeout = 2;  // a later answer is worthless, and its permit is dropped
inline constexpr double sigma = 0.5;  // of the logarithm of a service time

struct Phase {
  int workers;
  double service;  // the mean
  double offered;  // a second
  double length;
  int burst = 1;  // how many arrive together

  [[nodiscard]] double capacity() const { return workers / service; }
  [[nodiscard]] double possible() const { return std::min(offered, capacity()); }
};

/// Over the last 60% of a phase.
struct Figures {
  double goodput = 0;  // as a share of the lesser of what was offered and the capacity
  double mean = 0;     // latency, in times the unloaded one
  double p99 = 0;
  double rampUp = -1;  // from the start of the phase to the end of the first second with 90% goodput
};

struct Scenario {
  std::string name;
  std::vector<Phase> phases;
};

inline std::vector<Scenario> steadyScenarios() {
  return {{"light", {{12, 0.05, 100, 300}}},
          {"overloaded", {{12, 0.05, 1000, 3000}}},
          {"slows down", {{12, 0.05, 100, 300}, {12, 0.2, 100, 300}, {12, 0.05, 100, 300}}},
          {"loses workers", {{48, 0.05, 1000, 120}, {12, 0.05, 1000, 120}, {48, 0.05, 1000, 120}}},
          {"large", {{200, 0.01, 40'000, 20}}},
          {"slower, not overloaded", {{unbounded, 0.02, 500, 120}, {unbounded, 0.1, 500, 120}}}};
}

class Server {
 public:
  explicit Server(std::uint64_t seed) : bits_{seed} {}

  Figures run(const Phase& phase) {
    const double start = now_;
    const double measuredFrom = start + 0.4 * phase.length;
    std::vector<double> latencies;
    std::vector<double> perSecond(static_cast<std::size_t>(phase.length) + 1);
    double offered = 0;
    for (double arrival = now_ + gap(phase);;) {
      const bool arrives = working_.empty() || arrival < working_.begin()->first;
      now_ = std::min(arrives ? arrival : working_.begin()->first, start + phase.length);
      if (now_ == start + phase.length) break;
      clock_.set(std::chrono::nanoseconds{static_cast<std::int64_t>(now_ * 1e9)});
      if (arrives) {
        admit(phase.burst);
        offered += now_ >= measuredFrom ? phase.burst : 0;
        arrival += gap(phase);
      } else if (const double latency = finish(); latency <= timeout) {
        ++perSecond[static_cast<std::size_t>(now_ - start)];
        if (now_ >= measuredFrom) latencies.push_back(latency);
      }
      for (; !queue_.empty() && std::cmp_less(working_.size(), phase.workers); queue_.pop_front()) {
        working_.emplace(now_ + serviceTime(phase), std::move(queue_.front()));
      }
    }
    if (latencies.empty()) return {};

    const auto count = static_cast<double>(latencies.size());
    const auto p99 = latencies.begin() + static_cast<std::ptrdiff_t>(0.99 * count);
    std::nth_element(latencies.begin(), p99, latencies.end());
    const auto isGood = [&](double served) { return served >= 0.9 * phase.possible(); };
    const auto good = std::find_if(perSecond.begin(), perSecond.end(), isGood);
    return {count / std::min(offered, phase.capacity() * 0.6 * phase.length),
            std::accumulate(latencies.begin(), latencies.end(), 0.0) / count / phase.service,
            *p99 / lognormal(phase, 2.326),
            good == perSecond.end() ? phase.length : static_cast<double>(good - perSecond.begin() + 1)};
  }

 private:
  struct Request {
    double arrival;
    ratekit::Permit permit;
  };

  void admit(int count) {
    for (int i = 0; i < count; ++i) {
      if (ratekit::Permit permit = limiter_.tryAcquire()) queue_.push_back({now_, std::move(permit)});
    }
  }

  double finish() {
    auto done = working_.extract(working_.begin());
    const double latency = now_ - done.mapped().arrival;
    if (latency > timeout) done.mapped().permit.drop();
    return latency;
  }

  // The standard distributions differ between libraries, and a seed must mean one run everywhere.
  double uniform() { return (static_cast<double>(bits_() >> 11U) + 0.5) * 0x1p-53; }
  double gap(const Phase& phase) { return -std::log(uniform()) * phase.burst / phase.offered; }
  double serviceTime(const Phase& phase) {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return lognormal(phase, radius * std::cos(2 * std::numbers::pi * uniform()));
  }
  static double lognormal(const Phase& phase, double deviations) {
    return phase.service * std::exp(sigma * deviations - sigma * sigma / 2);
  }

  std::mt19937_64 bits_;
  double now_ = 0;
  ratekit::ManualClock clock_;
  ratekit::AdaptiveLimiter limiter_{clock_};
  std::deque<Request> queue_;
  std::multimap<double, Request> working_;  // by when it ends
};

}  // namespace simulation
