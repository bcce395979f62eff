#include <ratekit/detail/http/lookup_throttle.hpp>

#include "support/catch.hpp"

TEST_CASE("a refused key is looked up once a second, whatever other keys do") {
  ratekit::detail::LookupThrottle throttle;
  CHECK(throttle.tryPass(0, 0));
  CHECK(throttle.tryPass(256, 0));
  CHECK_FALSE(throttle.tryPass(0, 999'999'999));
  CHECK(throttle.tryPass(0, 1'000'000'000));
}

TEST_CASE("a flood from more keys than there are slots makes no more look-ups than that in a second") {
  ratekit::detail::LookupThrottle throttle;
  const auto flood = [&throttle](std::int64_t now) {
    int passed = 0;
    for (std::uint64_t hash = 0; hash < 10'000; ++hash) passed += throttle.tryPass(hash, now) ? 1 : 0;
    return passed;
  };
  CHECK(flood(0) == 2048);
  CHECK(flood(1) == 0);
  CHECK(flood(1'000'000'000) == 2048);
}
