// A class of your own that is no template, and its unit test, which takes no real time.

#include <cstdlib>
#include <iostream>

#include <ratekit/ratekit.hpp>

using namespace ratekit;
using namespace std::chrono_literals;

/// Sends at most three text messages in any hour.
class Pager {
 public:
  explicit Pager(const AnyClock& clock = {}) : limit_{3, 1h, clock} {}

  bool page() { return limit_.consume(); }

 private:
  SlidingLog<AnyClock> limit_;
};

void expect(bool holds, const char* claim) {
  std::cout << (holds ? "ok: " : "FAILED: ") << claim << '\n';
  if (!holds) std::exit(EXIT_FAILURE);
}

int main() {
  ManualClock clock;
  Pager pager{clock};

  expect(pager.page() && pager.page() && pager.page(), "three pages go out");
  clock.advance(1h - 1ns);
  expect(!pager.page(), "a fourth within the hour does not");
  clock.advance(1ns);
  expect(pager.page(), "one on the hour does");
}
