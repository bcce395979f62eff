#include <sstream>

#include <ratekit/ratekit.hpp>

#include "support/catch.hpp"

TEST_CASE("a calendar window that changes its calendar keeps its usage until the new period ends") {
  ManualClock clock;  // Thursday, 1 January 1970
  CalendarWindow quota{10, Calendar::weekly(), clock};
  REQUIRE(quota.consume(4));
  CHECK(quota.usage().resetAfter == 4 * 24h);
  quota.reconfigure(20, Calendar::yearly());
  CHECK(quota.available() == 16);
  CHECK(quota.usage().resetAfter == 365 * 24h);
}

TEST_CASE("an anchor lies between 1900 and 2199") {
  const std::chrono::sys_days start = std::chrono::year{GENERATE(1899, 2200)} / 1 / 1;
  CHECK_COMPLAINS("anchor is out of range", Calendar::monthly().anchoredAt(start));
}

TEST_CASE("a yearly quota comes back from a snapshot") {
  ManualClock clock;
  const Policy policy = Policy::calendar(10, Calendar::yearly());
  KeyedLimiter before{policy, clock};
  REQUIRE(before.consume("ada", 4));
  std::stringstream file;
  before.save(file);
  KeyedLimiter after{policy, clock};
  after.load(file);
  CHECK(after.available("ada") == 6);
}
