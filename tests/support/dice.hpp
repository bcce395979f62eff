#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <random>
#include <utility>

#include <ratekit/policy.hpp>

#include "model.hpp"

inline ratekit::Policy policyOf(const Settings& settings) {
  using ratekit::Policy;
  const ratekit::Rate rate{settings.count, std::chrono::nanoseconds{settings.period}};
  switch (settings.kind) {
    case Kind::TokenBucket: return Policy::tokenBucket(settings.limit, rate);
    case Kind::LeakyBucket: return Policy::leakyBucket(settings.limit, rate, ratekit::DelayAfter{settings.delayAfter});
    case Kind::FixedWindow: return Policy::fixedWindow(settings.limit, rate.period());
    case Kind::SlidingLog: return Policy::slidingLog(settings.limit, rate.period());
    default: return Policy::slidingCounter(settings.limit, rate.period());
  }
}

#define EVERY_KIND Kind::TokenBucket, Kind::LeakyBucket, Kind::FixedWindow, Kind::SlidingLog, Kind::SlidingCounter

/// Draws test inputs that favour edges, from a seed or from a fuzzer's bytes.
class Dice {
 public:
  static constexpr std::int64_t maxPeriod = std::int64_t{366} * 86'400 * 1'000'000'000;

  explicit Dice(std::uint64_t seed) : bits_{std::mt19937_64{seed}} {}
  explicit Dice(std::function<std::uint64_t()> bits) : bits_{std::move(bits)} {}

  /// From 0 to `highest`.
  std::int64_t upTo(std::int64_t highest) {
    return static_cast<std::int64_t>(bits_() % (static_cast<std::uint64_t>(highest) + 1));
  }

  bool oneIn(std::int64_t odds) { return upTo(odds - 1) == 0; }

  std::int64_t pick(std::initializer_list<std::int64_t> values) {
    return *(values.begin() + upTo(static_cast<std::int64_t>(values.size()) - 1));
  }

  /// From 0 to `highest`, with every order of magnitude about as likely as the next.
  std::int64_t anySize(std::int64_t highest) {
    const std::int64_t shifted = highest >> upTo(62);
    return pick(
        {upTo(shifted), upTo(highest), upTo(std::min<std::int64_t>(highest, 12)), oneIn(4) ? highest : shifted});
  }

  Kind kind() { return static_cast<Kind>(upTo(4)); }

  /// Periods are multiples of `tick`.
  Settings settings(Kind kind, std::int64_t tick = 1) {
    const bool small = oneIn(2);
    const std::int64_t limit = small ? upTo(12) : anySize(Model::maxCount);
    const std::int64_t period = tick * (1 + (small ? upTo(30) : anySize(maxPeriod / tick - 1)));
    return {kind, limit, period, small ? upTo(7) : anySize(Model::maxCount), oneIn(2) ? 0 : anySize(limit)};
  }

  /// A request's size, near what is available more often than not.
  std::int64_t cost(std::int64_t limit, std::int64_t available) {
    if (oneIn(12)) return pick({0, -1, limit + 1, INT64_MAX, INT64_MIN});
    return pick({1, 1, available, available + 1, limit, anySize(limit), anySize(limit / 4)});
  }

  /// The next time, in multiples of `tick`. Steps land on what `last` promised, and one tick before it.
  std::int64_t nextTime(std::int64_t now, const ratekit::Decision& last, std::int64_t period, std::int64_t tick = 1) {
    const auto ticks = [&](std::chrono::nanoseconds span) {
      return span == ratekit::never ? 0 : span.count() / tick + (span.count() % tick != 0 ? 1 : 0);
    };
    const std::int64_t retry = ticks(last.retryAfter);
    const std::int64_t rest = ticks(last.resetAfter);
    const std::int64_t whole = period / tick;
    const std::int64_t step = oneIn(40) ? anySize(INT64_MAX / tick)
                                        : pick({0, 0, 0, 1, retry, retry, std::max<std::int64_t>(retry - 1, 0),
                                                oneIn(3) ? rest : 0, std::max<std::int64_t>(rest - 1, 0),
                                                anySize(whole), upTo(whole / 4), oneIn(2) ? whole : upTo(2 * whole)});
    const Big next = Big{now} + Big{step} * tick;
    return next < INT64_MAX ? static_cast<std::int64_t>(next) : now;
  }

 private:
  std::function<std::uint64_t()> bits_;
};
