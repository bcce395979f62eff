// A second translation unit, so that a definition which is not inline fails to link.

#include <ratekit/ratekit.hpp>

using namespace ratekit;

bool admitBoth(TokenBucket<ManualClock>& site, KeyedLimiter<std::string, ManualClock>& perUser) {
  return decideAll(need(site), need(perUser, "alice")).allowed;
}
