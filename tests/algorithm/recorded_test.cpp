#include <algorithm>
#include <fstream>
#include <optional>
#include <sstream>
#include <vector>

#include <ratekit/ratekit.hpp>

#include "support/catch.hpp"

namespace {

/// The rows of a recording, with spaces for commas.
std::vector<std::string> rowsOf(const std::string& name) {
  std::ifstream file{RATEKIT_TEST_DATA "/" + name};
  std::vector<std::string> rows;
  std::string row;
  std::getline(file, row);
  while (std::getline(file, row)) {
    std::replace(row.begin(), row.end(), ',', ' ');
    rows.push_back(row);
  }
  return rows;
}

std::int64_t numberFrom(std::istream& fields) {
  std::int64_t number = 0;
  fields >> number;
  return number;
}

std::string wordFrom(std::istream& fields) {
  std::string word;
  fields >> word;
  return word;
}

Rate rateFrom(std::istream& fields) { return {numberFrom(fields), std::chrono::milliseconds{numberFrom(fields)}}; }

}  // namespace

TEST_CASE("the leaky bucket gives nginx's verdicts and delays", "[exact]") {
  const std::vector<std::string> rows = rowsOf("nginx_limit_req.csv");
  REQUIRE(rows.size() == 384);
  std::string current;
  std::optional<LeakyBucket<ManualClock>> bucket;
  for (const std::string& row : rows) {
    CAPTURE(row);
    std::istringstream fields{row};
    const std::string name = wordFrom(fields);
    const Rate rate = rateFrom(fields);
    const std::int64_t burst = numberFrom(fields);
    const std::int64_t delayAfter = numberFrom(fields);
    if (std::exchange(current, name) != name) bucket.emplace(burst + 1, rate, DelayAfter{delayAfter});
    bucket->clock().set(std::chrono::milliseconds{numberFrom(fields)});

    const Decision decision = bucket->decide();
    REQUIRE(decision.allowed == (wordFrom(fields) != "REJECTED"));
    const std::chrono::milliseconds delay{numberFrom(fields)};
    REQUIRE(std::chrono::abs(decision.delay - delay) <= (name == "30rm_burst3" ? 7ms : 1ms));
  }
}

TEST_CASE("the token bucket gives Go's verdicts and delays", "[exact]") {
  const std::vector<std::string> rows = rowsOf("go_rate.csv");
  REQUIRE(rows.size() == 1200);
  std::string current;
  std::optional<TokenBucket<ManualClock>> bucket;
  for (const std::string& row : rows) {
    CAPTURE(row);
    std::istringstream fields{row};
    const std::string name = wordFrom(fields);
    const Rate rate = rateFrom(fields);
    const std::int64_t capacity = numberFrom(fields);
    if (std::exchange(current, name) != name) bucket.emplace(capacity, rate);
    const std::string verb = wordFrom(fields);
    bucket->clock().set(std::chrono::nanoseconds{numberFrom(fields)});
    const std::int64_t n = numberFrom(fields);
    const bool ok = numberFrom(fields) == 1;

    if (verb == "consume") {
      REQUIRE(bucket->consume(n) == ok);
    } else {
      const Reservation reservation = bucket->reserve(n);
      REQUIRE(reservation.ok() == ok);
      if (ok) REQUIRE(std::chrono::abs(reservation.delay() - std::chrono::nanoseconds{numberFrom(fields)}) <= 1ns);
    }
  }
}
