#include <algorithm>
#include <memory>
#include <string>

#include <ratekit/detail/http/most_refused.hpp>

#include "support/allocations.hpp"
#include "support/catch.hpp"

TEST_CASE("the list of the most refused finds ten keys among a million, in under 64 KB") {
  // The longest keys take long to hash, so there are fewer of them.
  const auto [length, others] = GENERATE(table<std::size_t, int>({{16, 1'000'000}, {200, 50'000}, {1024, 50'000}}));
  CAPTURE(length);
  std::string key(length, '.');
  const std::int64_t before = Allocations::soFar().liveBytes;
  const auto list = std::make_unique<http::detail::MostRefused>();
  std::int64_t peak = 0;
  const auto refuse = [&](char kind, int number) {
    key.replace(0, 8, kind + std::to_string(1'000'000 + number));
    list->add(key, 0, [] { return std::nullopt; });
    peak = std::max(peak, Allocations::soFar().liveBytes - before);
  };
  // Each of the ten is refused 1,000 times, spread evenly among the others.
  const int gap = others / 10'000;
  for (int i = 0; i < others; ++i) {
    refuse('o', i);
    if (i % gap == 0) refuse('t', i / gap % 10);
  }
  CHECK(peak < 64'000);

  const std::vector<http::RefusedKey> top = list->top(10, 0);
  REQUIRE(top.size() == 10);
  for (const http::RefusedKey& refused : top) {
    CHECK(refused.key.starts_with("t100000"));
    CHECK(refused.key.size() == length);
    CHECK(refused.refusals > 900);
    CHECK(refused.refusals <= 1001);
  }
}
