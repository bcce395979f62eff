#include <iostream>

#include <ratekit/ratekit.hpp>

using namespace ratekit;
using namespace std::chrono_literals;

int main() {
  TokenBucket bucket{3, perSecond(5)};  // real time
  for (int request = 1; request <= 4; ++request) {
    std::cout << "request " << request << (bucket.consume() ? ": served\n" : ": refused\n");
  }

  ManualClock clock;  // simulated time
  TokenBucket tested{10, perSecond(5), clock};
  tested.consume(10);
  clock.advance(200ms - 1ns);
  std::cout << "after 200 ms - 1 ns: " << tested.decide() << '\n';
  clock.advance(1ns);
  std::cout << "after 200 ms:        " << tested.decide() << '\n';
}
