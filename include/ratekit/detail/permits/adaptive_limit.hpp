#pragma once

#include <cmath>

#include <ratekit/detail/vocabulary/fail.hpp>

namespace ratekit::detail {

/// Finds a limit on work in flight from the latency of that work. It has no clock and no lock.
///
/// After each window of samples the limit moves towards where latency is `tolerance` times the *baseline*, the latency
/// without a queue. Under steady overload there always is a queue, and a baseline taken from passing traffic would
/// creep upward. So it is measured in a *probe*, which lowers the limit until throughput falls. Only a limiter that is
/// often full probes, so that healthy traffic is not shed.
class AdaptiveLimit {
 public:
  struct Sample {
    Nanos latency;
    Nanos sinceLast;  // since the sample before it ended
    Count inFlight;   // as it ended, itself included
    Count n;
    bool isFull;  // the limit was reached
    bool isDropped;
  };

  AdaptiveLimit(Count initial, Count lowest, Count highest) : lowest_{lowest}, highest_{highest} {
    if (lowest < 1 || lowest > maxCount) fail("min is ", lowest, "; expected 1 to ", maxCount);
    if (highest < lowest || highest > maxCount) fail("max is ", highest, "; expected ", lowest, " (min) to ", maxCount);
    restartAt("initial", initial);
  }

  [[nodiscard]] Count limit() const noexcept { return limit_; }

  void restartAt(const char* setting, Count wanted) {
    if (wanted < lowest_ || wanted > highest_) {
      fail(setting, " is ", wanted, "; expected ", lowest_, " (min) to ", highest_, " (max)");
    }
    aimAt(static_cast<double>(wanted));
    window_ = {};
    toSkip_ = 0;
    isProbing_ = false;
  }

  void add(const Sample& sample) noexcept {
    ++(isProbing_ ? probeLength_ : sinceProbe_);
    if (toSkip_ > 0) {
      toSkip_ -= sample.n;
      return;
    }
    window_.add(sample);
    // A window that has failed already need not fill, which in an outage would take a timeout for each sample.
    const auto size = static_cast<double>(most(leastWindow, 2 * limit_ / sample.n));
    const bool hasFailed = window_.dropped > size / 10;
    if (window_.samples < size && !hasFailed) return;
    const bool wasProbing = isProbing_;
    isProbing_ ? continueProbe(hasFailed) : adjust(hasFailed);
    // Work that began under the old limit says nothing about one that is very different.
    if (hasFailed || wasProbing || isProbing_) toSkip_ = sample.inFlight - sample.n + (isProbing_ ? limit_ : 0);
    window_ = {};
  }

 private:
  static constexpr Count leastWindow = 100;
  static constexpr double tolerance = 1.5;
  static constexpr Count probeSpacing = 30;  // in lengths of the last probe, which bounds what probes cost

  struct Window {
    double samples = 0;
    double dropped = 0;
    double full = 0;
    double latencySum = 0;   // of those not dropped: a quick refusal is no sign of health
    double inFlightSum = 0;  // over time, since work that ends in a batch would see only half of what was in flight
    double busyTime = 0;

    void add(const Sample& sample) noexcept {
      ++samples;
      dropped += sample.isDropped ? 1 : 0;
      full += sample.isFull ? 1 : 0;
      latencySum += sample.isDropped ? 0 : static_cast<double>(most(sample.latency, 1));
      const auto span = static_cast<double>(most(least(sample.sinceLast, sample.latency), 1));
      inFlightSum += static_cast<double>(sample.inFlight) * span;
      busyTime += span;
    }

    [[nodiscard]] double latency() const noexcept { return latencySum / (samples - dropped); }
    [[nodiscard]] double inFlight() const noexcept { return inFlightSum / busyTime; }
    [[nodiscard]] double throughput() const noexcept { return inFlight() / latency(); }  // by Little's law
  };

  static bool isNear(double a, double b) noexcept { return std::abs(a - b) < 0.1 * b; }

  void adjust(bool hasFailed) noexcept {
    if (hasFailed) return aimAt(least(target_, 2 * window_.inFlight()) / 2);
    if (baseline_ == 0) baseline_ = window_.latency();
    const double gradient = least(most(tolerance * baseline_ / window_.latency(), 0.25), 4.0);
    // A limit that nobody reaches is not raised, or it would be far too high when the load comes.
    if (window_.full > 0 || gradient < 0.7) aimAt(target_ * std::sqrt(gradient));

    // With a queue, latency would grow with the limit. While it does not, a probe would only slow the climb.
    const bool isFlat = isNear(window_.latency(), baseline_) && isNear(window_.latency(), lastLatency_);
    if (isFlat && probedTarget_ > 0) probedTarget_ = most(probedTarget_, target_);
    lastLatency_ = window_.latency();

    const bool hasMoved = target_ > tolerance * probedTarget_ || probedTarget_ > tolerance * target_;
    if (window_.full < window_.samples / 10 || !(hasMoved || sinceProbe_ > probeSpacing * probeLength_)) return;
    isProbing_ = true;
    probeLength_ = 0;
    isConfirming_ = false;
    bestThroughput_ = reference_ = window_.throughput();
    limit_ = bounded(window_.inFlight() / 3);
  }

  void continueProbe(bool hasFailed) noexcept {
    const double throughput = hasFailed ? 0 : window_.throughput();
    const bool hasQueue = hasFailed || throughput > 0.8 * reference_;
    // Throughput also falls if capacity is lost during the probe, and a queue would then pass for the baseline. So a
    // higher baseline is confirmed by one more step, and if that finds a queue, the earlier throughput is forgotten.
    const bool isDoubtful = !hasQueue && !isConfirming_ && window_.latency() > 1.25 * baseline_;
    bestThroughput_ = most(hasQueue && isConfirming_ ? reference_ : bestThroughput_, throughput);
    reference_ = isDoubtful ? throughput : most(reference_, throughput);
    isConfirming_ = isConfirming_ || isDoubtful;
    if ((hasQueue || isDoubtful) && limit_ > lowest_) {
      limit_ = most(limit_ / 2, lowest_);
      return;
    }
    if (!hasFailed) baseline_ = window_.latency();
    aimAt(hasFailed ? 0 : tolerance * bestThroughput_ * baseline_);
    probedTarget_ = target_;
    sinceProbe_ = 0;
    isProbing_ = false;
  }

  void aimAt(double target) noexcept {
    target_ = least(most(target, static_cast<double>(lowest_)), static_cast<double>(highest_));
    limit_ = bounded(target_);
  }

  [[nodiscard]] Count bounded(double wanted) const noexcept {
    return least(most(static_cast<Count>(std::ceil(wanted)), lowest_), highest_);
  }

  Count lowest_;
  Count highest_;
  Count limit_ = 0;
  double target_ = 0;  // the limit outside a probe, before rounding
  double baseline_ = 0;
  double lastLatency_ = 0;
  Window window_;
  Count toSkip_ = 0;  // in places

  bool isProbing_ = false;
  bool isConfirming_ = false;
  double bestThroughput_ = 0;
  double reference_ = 0;  // the throughput that a step of the probe is compared with
  double probedTarget_ = 0;
  Count probeLength_ = 0;  // in samples
  Count sinceProbe_ = 0;
};

}  // namespace ratekit::detail
