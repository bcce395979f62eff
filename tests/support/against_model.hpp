#pragma once

#include <sstream>
#include <string>

#include <ratekit/ratekit.hpp>

#include "dice.hpp"
#include "model.hpp"

/// Drives a limiter and the model through the same random verbs.
template <class L>
class Duel {
 public:
  using Span = std::chrono::nanoseconds;

  Duel(Dice& dice, Kind kind)
      : dice_{dice},
        time_{dice.pick({0, 0, INT64_MIN, -dice.anySize(INT64_MAX), dice.anySize(INT64_MAX - 1)})},
        model_{dice.settings(kind), time_},
        limiter_{(clock_.set(Span{time_}), configure(model_.settings(), [this](auto... args) {
                    return L{args..., clock_};
                  }))} {}

  /// The first difference, or nothing.
  std::string run(int steps) {
    for (int step = 0; step < steps && difference_.empty(); ++step) {
      const std::int64_t back = dice_.anySize(model_.settings().period);
      const bool stepsBack = dice_.oneIn(15) && time_ > INT64_MIN + back;
      time_ = stepsBack ? time_ - back : dice_.nextTime(time_, last_, model_.settings().period);
      clock_.set(Span{time_});
      model_.setClock(time_);
      n_ = dice_.cost(model_.settings().limit, model_.available());
      dice_.oneIn(3) ? adjust() : request();
      compare("available", limiter_.available(), model_.available());
      compare("capacity", limiter_.capacity(), model_.settings().limit);
      last_ = Model{model_}.decide(n_);
      compare("peek", limiter_.peek(n_), last_);
    }
    return difference_;
  }

 private:
  static auto configure(const Settings& settings, auto use) {
    const ratekit::Rate rate{settings.count, Span{settings.period}};
    if constexpr (requires(L limiter) { limiter.policy(); }) {
      return use(policyOf(settings));
    } else if constexpr (requires(L limiter) { limiter.tokens(); }) {
      return use(settings.limit, rate);
    } else if constexpr (requires(L limiter) { limiter.reserve(); }) {
      return use(settings.limit, rate, ratekit::DelayAfter{settings.delayAfter});
    } else {
      return use(settings.limit, rate.period());
    }
  }

  void request() {
    switch (dice_.upTo(5)) {
      case 0: return compare("consume", limiter_.consume(n_), model_.decide(n_).allowed);
      case 1: {
        const std::int64_t taken = std::clamp<std::int64_t>(n_, 0, model_.available());
        model_.charge(taken);
        return compare("consumeUpTo", limiter_.consumeUpTo(n_), taken);
      }
      case 2:
        if constexpr (requires { limiter_.reserve(); }) {
          const Span maxWait{dice_.pick({INT64_MAX, 0, dice_.anySize(INT64_MAX), last_.retryAfter.count()})};
          compare("reserve", limiter_.reserve(n_, maxWait).delay().count(), model_.reserve(n_, maxWait).count());
        }
        return;
      default: return compare("decide", limiter_.decide(n_), model_.decide(n_));
    }
  }

  void adjust() {
    const std::int64_t n = std::max<std::int64_t>(n_, 0);
    const std::int64_t period = model_.settings().period;
    switch (dice_.upTo(9)) {
      case 0:
      case 1: limiter_.charge(n); return model_.charge(n);
      case 2:
      case 3: limiter_.refund(n); return model_.refund(n, INT64_MAX);
      case 4:
      case 5:
      case 6: {
        const auto takenAt = static_cast<std::int64_t>(std::max<Big>(Big{time_} - dice_.upTo(2 * period), INT64_MIN));
        limiter_.refund(n, ratekit::ManualClock::time_point{Span{takenAt}});
        return model_.refund(n, takenAt);
      }
      case 7: {
        const std::int64_t span = dice_.oneIn(30) ? INT64_MAX : dice_.anySize(2 * period) - 1;
        limiter_.blockFor(Span{span});
        return model_.blockFor(span);
      }
      case 8: limiter_.reset(); return model_.reset();
      default: {
        Settings next = dice_.settings(model_.settings().kind);
        if (dice_.oneIn(2)) next.period = period;
        configure(next, [this](auto... args) { limiter_.reconfigure(args...); });
        return model_.reconfigure(next);
      }
    }
  }

  template <class T>
  void compare(const char* verb, const T& actual, const T& expected) {
    if (actual == expected || !difference_.empty()) return;
    const Settings& settings = model_.settings();
    std::ostringstream out;
    out << verb << " with n = " << n_ << " at " << time_ << ", limit " << settings.limit << ", " << settings.count
        << " per " << settings.period << " ns:\n  got      " << actual << "\n  expected " << expected;
    difference_ = out.str();
  }

  Dice& dice_;
  ratekit::ManualClock clock_;
  std::int64_t time_;
  std::int64_t n_ = 0;
  Model model_;
  L limiter_;
  ratekit::Decision last_;
  std::string difference_;
};

template <class Threading = ratekit::Synchronized>
std::string differenceFromModel(Dice& dice, Kind kind, int steps) {
  using namespace ratekit;
  switch (kind) {
    case Kind::TokenBucket: return Duel<TokenBucket<ManualClock, Threading>>{dice, kind}.run(steps);
    case Kind::LeakyBucket: return Duel<LeakyBucket<ManualClock, Threading>>{dice, kind}.run(steps);
    case Kind::FixedWindow: return Duel<FixedWindow<ManualClock, Threading>>{dice, kind}.run(steps);
    case Kind::SlidingLog: return Duel<SlidingLog<ManualClock, Threading>>{dice, kind}.run(steps);
    default: return Duel<SlidingCounter<ManualClock, Threading>>{dice, kind}.run(steps);
  }
}
