// Three wrong passwords in a minute lock an account for a quarter of an hour.

#include <iostream>
#include <string>
#include <string_view>

#include <ratekit/ratekit.hpp>

using namespace ratekit;
using namespace std::chrono_literals;

class LoginGuard {
 public:
  // With Refuse, no flood of made-up names can push out the count of a real one.
  explicit LoginGuard(const AnyClock& clock = {})
      : attempts_{Policy::slidingLog(3, 1min), clock, {.whenFull = WhenFull::Refuse}} {}

  std::string logIn(std::string_view user, std::string_view password) {
    // Count the attempt before checking it, so that parallel guesses cannot slip past.
    const Decision decision = attempts_.decide(user);
    if (decision.reason == Reason::Invalid) return "no such user";
    if (!decision)
      return std::to_string(std::chrono::ceil<std::chrono::seconds>(decision.retryAfter).count()) + " s to wait";
    if (password == "sesame") {
      attempts_.reset(user);
      return "welcome";
    }
    if (decision.remaining == 0) attempts_.blockFor(user, 15min);
    return "wrong password";
  }

 private:
  KeyedLimiter<std::string, AnyClock> attempts_;
};

int main() {
  ManualClock clock;
  LoginGuard guard{clock};
  for (const char* password : {"123456", "qwerty", "letmein", "sesame"})
    std::cout << guard.logIn("admin", password) << '\n';
  clock.advance(15min);
  std::cout << guard.logIn("admin", "sesame") << '\n';
}
