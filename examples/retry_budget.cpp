// A retry budget: retries may add a tenth to the traffic, so that an outage is not met with three times the load.

#include <iostream>

#include <ratekit/token_bucket.hpp>

using namespace ratekit;

int main() {
  constexpr int retryCost = 10;
  TokenBucket budget{10 * retryCost};  // no rate: calls fill it, not time

  const auto run = [&](const char* name, auto succeeds) {
    constexpr int calls = 1000;
    int retries = 0;
    for (int call = 0; call < calls; ++call) {
      budget.refund(1);
      for (int attempt = 1; !succeeds(call, attempt) && attempt < 3 && budget.consume(retryCost); ++attempt) ++retries;
    }
    std::cout << name << ": " << calls << " calls, " << retries << " retries\n";
  };

  run("1 in 20 fails", [](int call, int attempt) { return call % 20 != 0 || attempt > 1; });
  run("all fail", [](int /*call*/, int /*attempt*/) { return false; });
}
