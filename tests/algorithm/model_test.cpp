#include <ratekit/ratekit.hpp>

#include "support/against_model.hpp"
#include "support/catch.hpp"

TEST_CASE("every verb answers as the exact model does", "[exact]") {
  const Kind kind = GENERATE(EVERY_KIND);
  for (std::uint64_t seed = 0; seed < 600; ++seed) {
    Dice dice{seed};
    const std::string difference =
        seed % 4 == 0 ? differenceFromModel<Unsynchronized>(dice, kind, 100) : differenceFromModel(dice, kind, 100);
    CAPTURE(kind, seed, difference);
    REQUIRE(difference.empty());
  }
}

TEST_CASE("so does a limiter whose algorithm is chosen at run time", "[exact]") {
  for (std::uint64_t seed = 0; seed < 600; ++seed) {
    Dice dice{seed};
    const std::string difference = Duel<PolicyLimiter<ManualClock>>{dice, dice.kind()}.run(100);
    CAPTURE(seed, difference);
    REQUIRE(difference.empty());
  }
}

TEST_CASE("the arithmetic for compilers without 128 bits is exact", "[exact]") {
  Dice dice{1};
  for (int i = 0; i < 20'000; ++i) {
    const std::int64_t divisor = 1 + dice.anySize(INT64_MAX - 1);
    const std::int64_t whole = dice.anySize(INT64_MAX);
    const std::int64_t remainder = dice.anySize(divisor - 1);
    const detail::Wide product =
        detail::longProduct(static_cast<std::uint64_t>(whole), static_cast<std::uint64_t>(divisor));
    const Big exact = Big{whole} * divisor;
    const Big computed = (Big{product.high} << 64) + product.low;
    const auto quotient =
        detail::longDivide(product + detail::product(remainder, 1), static_cast<std::uint64_t>(divisor));
    CAPTURE(whole, divisor, remainder);
    REQUIRE(computed == exact);
    REQUIRE(quotient.whole == whole);
    REQUIRE(quotient.remainder == remainder);
  }
}
