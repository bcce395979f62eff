// The input is the dice that choose a limiter and a sequence of verbs.

#include <cstring>

#include "../support/against_model.hpp"
#include "fuzz.hpp"

void fuzz(std::string_view input) {
  const auto steps = static_cast<int>(1 + input.size() / 128);
  Dice dice{[&input] {
    std::uint64_t bits = 0;
    input.remove_prefix(input.copy(reinterpret_cast<char*>(&bits), sizeof bits));
    return bits;
  }};
  const std::string difference = differenceFromModel(dice, dice.kind(), steps);
  expect(difference.empty(), difference);
}
