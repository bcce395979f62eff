// A client of an API that limits both requests and tokens per minute. It runs in simulated time; leave out the clock
// for real time.

#include <iostream>

#include <ratekit/ratekit.hpp>

using namespace ratekit;
using namespace std::chrono_literals;

int main() {
  const ManualClock clock = ManualClock::autoAdvancing();
  SlidingLog requests{3, 1min, clock};
  TokenBucket tokens{6000, perMinute(6000), clock};

  for (const int estimate : {4000, 4000, 500, 500}) {
    waitAll(need(requests), need(tokens, estimate));
    std::cout << "sent " << estimate << " tokens at " << clock.now().time_since_epoch() / 1s << " s\n";

    // The reply tells the true cost. Had it been a 429, requests.blockFor(retryAfter) would hold back all callers.
    const int actual = estimate + 100;
    actual > estimate ? tokens.charge(actual - estimate) : tokens.refund(estimate - actual);
  }
}
