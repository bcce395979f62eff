// Prints a repeated log line at most once in five seconds, and says how many it left out. It runs in simulated time;
// leave out the clock for real time.

#include <atomic>
#include <iostream>

#include <ratekit/ratekit.hpp>

using namespace ratekit;
using namespace std::chrono_literals;

int main() {
  const ManualClock clock;
  TokenBucket lines{1, Rate{1, 5s}, clock};
  std::atomic<int> suppressed = 0;

  const auto warn = [&](const char* message) {
    if (!lines.consume()) {
      ++suppressed;
      return;
    }
    std::cout << "at " << clock.now().time_since_epoch() / 1s << " s: " << message;
    if (const int count = suppressed.exchange(0)) std::cout << " (and " << count << " more like it)";
    std::cout << '\n';
  };

  for (int i = 0; i <= 1000; ++i) {
    warn("disk full");
    clock.advance(10ms);
  }
}
