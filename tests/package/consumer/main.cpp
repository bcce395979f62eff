#include <ratekit/ratekit.hpp>

using namespace ratekit;
using namespace std::chrono_literals;

bool admitBoth(TokenBucket<ManualClock>& site, KeyedLimiter<std::string, ManualClock>& perUser);

int main() {
  const ManualClock clock = ManualClock::autoAdvancing();
  TokenBucket site{1, perSecond(3), clock};
  KeyedLimiter perUser{Policy::parse("sliding-log 2/min"), clock};
  if (!admitBoth(site, perUser) || admitBoth(site, perUser)) return 1;
  site.wait();
  return clock.now().time_since_epoch() == 333'333'334ns && perUser.available("alice") == 1 ? 0 : 1;
}
