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
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <ratekit/adaptive_limiter.hpp>

/// An `AdaptiveLimiter` in front of workers with a queue, in simulated time. Times are in seconds.
namespace simulation {

inline constexpr int unbounded = 1'000'000;
inline constexpr double timeout = 2;        // a later answer is worthless, and its permit is dropped
inline constexpr double sigma = 0.5;        // of the logarithm of a service time
inline constexpr double quickTime = 0.001;  // of a health check, a cache hit or an instant error

struct Phase {
  int workers;
  double service;  // the mean
  double offered;  // a second
  double length;
  int burst = 1;       // how many arrive together
  double quick = 0;    // the share of calls that take `quickTime`, and need no worker
  double failing = 0;  // the share of calls that end in a 503

  [[nodiscard]] double capacity() const { return workers / service / (1 - quick); }
  [[nodiscard]] double possible() const { return std::min(offered, capacity()); }
};

struct Figures {
  // Over the last 60% of a phase.
  double goodput = 0;  // as a share of the lesser of what was offered and the capacity
  double mean = 0;     // latency, in times the unloaded one
  double p99 = 0;

  // Over the whole phase.
  double rampUp = -1;   // until the end of the first second with 90% goodput
  double refused = 0;   // as a share of what was offered
  double recovery = 0;  // from this second on, no 10 s refuse over 10% of their calls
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

/// In the last phase of each the workers are never overloaded, so every refusal is the limiter's fault.
inline std::vector<Scenario> recoveryScenarios() {
  const Phase usual{32, 0.3, 20, 300};
  const Phase minute{32, 0.3, 20, 60};
  const Phase healthChecks{32, quickTime, 1, 600};
  const Phase outage{.workers = 32, .service = quickTime, .offered = 20, .length = 10, .failing = 1};
  Phase slowOutage = outage;
  slowOutage.service = usual.service;
  return {{"ten minutes of one health check a second", {healthChecks, usual}},
          {"the same, before more traffic", {healthChecks, {32, 0.3, 60, 300}}},
          {"a minute in which nine calls in ten are cache hits",
           {{.workers = 32, .service = 0.3, .offered = 200, .length = 60, .quick = 0.9}, usual}},
          {"a minute in which the calls take 100 ms", {{32, 0.1, 20, 60}, usual}},
          {"a minute of the load, then 10 s of instant 503s", {minute, outage, usual}},
          {"the same, with 503s that take 300 ms", {minute, slowOutage, usual}},
          {"health checks, then 10 s of instant 503s", {healthChecks, outage, usual}}};
}

class Server {
 public:
  explicit Server(std::uint64_t seed) : bits_{seed} {}

  /// The figures of the last phase.
  Figures runAll(const Scenario& scenario) {
    Figures last;
    for (const Phase& phase : scenario.phases) last = run(phase);
    return last;
  }

  Figures run(const Phase& phase) {
    const double start = now_;
    const double measuredFrom = start + 0.4 * phase.length;
    std::vector<double> latencies;
    std::vector<double> perSecond(static_cast<std::size_t>(phase.length) + 1);
    std::vector<Second> seconds(perSecond.size());
    double offered = 0;
    for (double arrival = now_ + gap(phase);;) {
      const bool arrives = working_.empty() || arrival < working_.begin()->first;
      now_ = std::min(arrives ? arrival : working_.begin()->first, start + phase.length);
      if (now_ == start + phase.length) break;
      // Most events are refusals, in which the time plays no part, and setting the clock is much of their cost.
      const bool isRefusal = arrives && std::cmp_greater_equal(working_.size() + queue_.size(), limiter_.limit());
      if (!isRefusal) clock_.set(std::chrono::nanoseconds{static_cast<std::int64_t>(now_ * 1e9)});
      if (arrives) {
        admit(phase, seconds[static_cast<std::size_t>(now_ - start)]);
        offered += now_ >= measuredFrom ? phase.burst : 0;
        arrival += gap(phase);
      } else if (const double latency = finish(phase); latency <= timeout) {
        ++perSecond[static_cast<std::size_t>(now_ - start)];
        if (now_ >= measuredFrom) latencies.push_back(latency);
      }
      for (; !queue_.empty() && busy_ < phase.workers; queue_.pop_front()) {
        ++busy_;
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
            good == perSecond.end() ? phase.length : static_cast<double>(good - perSecond.begin() + 1),
            refusedShare(seconds),
            recoveryTime(seconds)};
  }

 private:
  struct Request {
    double arrival;
    ratekit::Permit permit;
    bool isQuick;
  };

  struct Second {
    double offered = 0;
    double refused = 0;
  };

  static double refusedShare(std::span<const Second> seconds) {
    Second sum;
    for (const Second& second : seconds) sum = {sum.offered + second.offered, sum.refused + second.refused};
    return sum.refused / std::max(sum.offered, 1.0);
  }

  static double recoveryTime(std::span<const Second> seconds) {
    for (std::size_t end = seconds.size(); end >= 10; --end) {
      if (refusedShare(seconds.subspan(end - 10, 10)) > 0.1) return static_cast<double>(end - 9);
    }
    return 0;
  }

  void admit(const Phase& phase, Second& second) {
    second.offered += phase.burst;
    for (int i = 0; i < phase.burst; ++i) {
      ratekit::Permit permit = limiter_.tryAcquire();
      if (!permit) {
        ++second.refused;
      } else if (happens(phase.quick)) {
        working_.emplace(now_ + quickTime, Request{now_, std::move(permit), true});
      } else {
        queue_.push_back({now_, std::move(permit), false});
      }
    }
  }

  double finish(const Phase& phase) {
    Request done = std::move(working_.begin()->second);
    working_.erase(working_.begin());
    busy_ -= done.isQuick ? 0 : 1;
    const double latency = now_ - done.arrival;
    if (latency > timeout || happens(phase.failing)) done.permit.drop();
    return latency;
  }

  // The standard distributions differ between libraries, and a seed must mean one run everywhere.
  double uniform() { return (static_cast<double>(bits_() >> 11U) + 0.5) * 0x1p-53; }
  bool happens(double chance) { return chance > 0 && uniform() < chance; }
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
  int busy_ = 0;  // workers
  ratekit::ManualClock clock_;
  ratekit::AdaptiveLimiter limiter_{clock_};
  std::deque<Request> queue_;
  std::multimap<double, Request> working_;  // by when it ends
};

}  // namespace simulation
