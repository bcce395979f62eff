#pragma once

#include <ratekit/clock/any_clock.hpp>
#include <ratekit/http/request.hpp>
#include <ratekit/policy.hpp>

namespace ratekit::http::detail {

/// The limit on calls that a pacer's user has given it.
class KnownLimit {
 public:
  KnownLimit(const Policy& policy, const AnyClock& clock)
      : settings_{settingsFor(policy, clock)},
        // A call cannot be admitted now and delayed afterwards, so it waits until a leaky bucket would not delay it.
        mostUsed_{policy.algorithm() == Policy::Algorithm::LeakyBucket
                      ? least(policy.capacity() - 1, policy.delayAfter())
                      : policy.capacity() - 1},
        state_{toTime(clock.now())} {
    if (policy.capacity() == 0) fail("the capacity of a pacer's policy is ", policy.capacity(), "; expected 1 or more");
  }

  [[nodiscard]] Time dueAt(Time now) noexcept { return after(now, meterAt(now).untilUsed(mostUsed_)); }
  void start(Time now) { meterAt(now).charge(1); }

 private:
  AnyMeter meterAt(Time now) noexcept { return {settings_, state_, blockedUntil_, now}; }

  AnySettings settings_;
  Count mostUsed_;  // for a call to go
  AnyState state_;
  Time blockedUntil_ = longAgo;
};

}  // namespace ratekit::http::detail
