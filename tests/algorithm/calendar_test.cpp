#include <ratekit/ratekit.hpp>

#include "support/catch.hpp"
#include "support/limiters.hpp"

namespace {

std::chrono::seconds utc(int year, int month, int day, std::chrono::seconds time = {}) {
  return std::chrono::sys_days{std::chrono::year{year} / month / day}.time_since_epoch() + time;
}

/// When the periods of `policy` end, from `start` on.
std::vector<std::chrono::nanoseconds> endsOf(const std::string& policy, std::chrono::seconds start, int count) {
  ManualClock clock;
  clock.set(start);
  PolicyLimiter limiter{Policy::parse("calendar 2/" + policy), clock};
  std::vector<std::chrono::nanoseconds> ends;
  for (int i = 0; i < count; ++i) {
    REQUIRE(admittedOf(3, limiter) == 2);
    clock.advance(limiter.peek().retryAfter - 1ns);
    REQUIRE_FALSE(limiter.consume());
    clock.advance(1ns);
    ends.push_back(timeOf(clock));
  }
  return ends;
}

using Ends = std::vector<std::chrono::nanoseconds>;

}  // namespace

TEST_CASE("a calendar's periods are those of UTC, and weeks start on Monday") {
  CHECK(endsOf("day", utc(2026, 12, 31, 5h), 2) == Ends{utc(2027, 1, 1), utc(2027, 1, 2)});
  CHECK(endsOf("week", utc(2026, 12, 26), 2) == Ends{utc(2026, 12, 28), utc(2027, 1, 4)});
  CHECK(endsOf("month", utc(2027, 12, 1), 3) == Ends{utc(2028, 1, 1), utc(2028, 2, 1), utc(2028, 3, 1)});
  CHECK(endsOf("year", utc(1968, 6, 1), 2) == Ends{utc(1969, 1, 1), utc(1970, 1, 1)});
}

TEST_CASE("an anchor on the 31st gives the end of February, and then the 31st again") {
  CHECK(endsOf("month anchor=2026-01-31T09:00:00+02:00", utc(2026, 1, 1), 4) ==
        Ends{utc(2026, 1, 31, 7h), utc(2026, 2, 28, 7h), utc(2026, 3, 31, 7h), utc(2026, 4, 30, 7h)});
  CHECK(endsOf("month anchor=2030-03-01T00:30+02:00", utc(2026, 2, 1), 2) ==
        Ends{utc(2026, 2, 28, 22h + 30min), utc(2026, 3, 31, 22h + 30min)});
  CHECK(endsOf("year anchor=2024-02-29", utc(2026, 3, 1), 2) == Ends{utc(2027, 2, 28), utc(2028, 2, 29)});
  CHECK(endsOf("week anchor=2026-01-01T00:00:00-05:00", utc(2026, 1, 2), 1) == Ends{utc(2026, 1, 8, 5h)});
}

TEST_CASE("a calendar window has every verb, and a late refund credits no later month") {
  ManualClock clock;
  clock.set(utc(2026, 1, 31));
  CalendarWindow quota{10, Calendar::monthly(), clock};
  const auto takenAt = clock.now();
  CHECK(quota.decide(10) == Decision{true, Reason::Ok, 10, 0, 0s, 24h});
  clock.advance(24h);
  REQUIRE(quota.consume(4));
  quota.refund(10, takenAt);
  quota.reconfigure(20);
  CHECK(quota.available() == 16);
}

TEST_CASE("a calendar policy is read as typed, and written back") {
  const Policy policy = Policy::parse(" Calendar 10k per Month, ANCHOR = 2026-01-31 09:00+0200\r\n");
  CHECK(policy.toString() == "calendar 10000/month anchor=2026-01-31T09:00:00+02:00");
  CHECK(Policy::parse(policy.toString()) == policy);
  CHECK(policy ==
        Policy::calendar(10'000, Calendar::monthly().anchoredAt(std::chrono::sys_seconds{utc(2026, 1, 31, 7h)}, 2h)));
  CHECK(policy != Policy::parse("calendar 10000/month"));
  CHECK(Policy::parse("calendar 5/week").toString() == "calendar 5/week");
}

#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
TEST_CASE("a calendar that cannot work is refused with the cause") {
  CHECK_COMPLAINS("impossible", Policy::parse("calendar 5/month anchor=2026-02-30"));
  CHECK_COMPLAINS("impossible", Policy::parse("calendar 5/month anchor=2026-01-31T24:00:00Z"));
  CHECK_COMPLAINS("not a time such as", Policy::parse("calendar 5/month anchor=31.01.2026"));
  CHECK_COMPLAINS("out of range", Policy::parse("calendar 5/month anchor=9999-01-01"));
  CHECK_COMPLAINS("day, week, month or year", Policy::parse("calendar 5/h"));
  CHECK_COMPLAINS("whole number", Policy::parse("calendar 0.5/day"));
  CHECK_COMPLAINS("expected anchor", Policy::parse("calendar 5/month capacity=9"));
  CHECK_COMPLAINS("calendar 100/month", Rate::parse("5/month"));

  const Policy monthly = Policy::parse("calendar 5/month");
  KeyedLimiter steady{Policy::parse("5/s")};
  CHECK_COMPLAINS("counts from 1970", CalendarWindow{5, Calendar::daily(), std::chrono::steady_clock{}});
  CHECK_COMPLAINS("counts from 1970", PolicyLimiter{monthly, AnyClock{}});
  CHECK_COMPLAINS("counts from 1970", KeyedLimiter{monthly});
  CHECK_COMPLAINS("counts from 1970", steady.setPolicy("a", monthly));
  CHECK_COMPLAINS("counts from 1970", steady.reconfigure(monthly));
  CHECK_COMPLAINS("counts from 1970", steady.with(monthly));
  CHECK(PolicyLimiter{monthly, AnyClock{std::chrono::system_clock{}}}.consume());
}
#endif
