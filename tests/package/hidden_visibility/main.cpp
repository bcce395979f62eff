// Waiters keep their order, though they come through libraries that share none of ratekit's symbols.

#include <cstdlib>
#include <future>

#include <ratekit/token_bucket.hpp>

void waitInFirst(ratekit::TokenBucket<ratekit::ManualClock>& bucket);
void waitInSecond(ratekit::TokenBucket<ratekit::ManualClock>& bucket);

int main() {
  const ratekit::ManualClock clock;
  ratekit::TokenBucket bucket{5, clock};
  for (int i = 0; i < 5; ++i) waitInFirst(bucket);
  const auto early = std::async(std::launch::async, [&] { waitInFirst(bucket); });
  clock.awaitSleepers(1);
  const auto late = std::async(std::launch::async, [&] { waitInSecond(bucket); });
  clock.awaitSleepers(2);
  bucket.addTokens(1);
  const bool inOrder = early.wait_for(std::chrono::seconds{10}) == std::future_status::ready;
  bucket.addTokens(1);
  return inOrder ? EXIT_SUCCESS : EXIT_FAILURE;
}
