// {fmt}, and std::format where there is one, give the text of operator<<, and pad and cut it as they do a string.

#include <fmt/format.h>

#include <iostream>
#include <sstream>
#include <string>

#include <ratekit/decision.hpp>
#include <ratekit/policy.hpp>
#include <ratekit/rate.hpp>

#if FMT_VERSION < 100000
#include <ratekit/format.hpp>
#endif

using namespace ratekit;
using namespace std::chrono_literals;

namespace {

int failures = 0;

void expect(const std::string& actual, const std::string& expected) {
  if (actual == expected) return;
  std::cerr << "got \"" << actual << "\"; expected \"" << expected << "\"\n";
  ++failures;
}

template <class T>
void check(const T& value, const std::string& text) {
  std::ostringstream stream;
  stream << value;
  expect(stream.str(), text);
  expect(fmt::format("{0}|{0:120}|{0:*^121}|{0:>{1}}|{0:.3}", value, 130),
         fmt::format("{0}|{0:120}|{0:*^121}|{0:>{1}}|{0:.3}", text, 130));
#if defined(__cpp_lib_format) || defined(RATEKIT_DETAIL_HAS_FORMAT)
  expect(std::format("{0}|{0:120}|{0:*^121}|{0:>{1}}|{0:.3}", value, 130),
         std::format("{0}|{0:120}|{0:*^121}|{0:>{1}}|{0:.3}", text, 130));
#endif
}

}  // namespace

int main() {
  check(perMinute(100), "100/min");
  check(Policy::slidingLog(2, 1min), "sliding-log 2/min");
  check(Decision{.limit = 5, .retryAfter = never, .resetAfter = 7ns, .index = 2},
        "refused (Limited), remaining 0 of 5, retryAfter never, resetAfter 7 ns, index 2");
  check(Decision{.allowed = true, .reason = Reason::Ok, .limit = 5, .remaining = 4, .resetAfter = 9ns, .delay = 3ns},
        "allowed (Ok), remaining 4 of 5, resetAfter 9 ns, delay 3 ns");
  return failures == 0 ? 0 : 1;
}
