#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <utility>

#include "sequence.hpp"
#include "world.hpp"

namespace simulation {

/// Drops steps, needs, faults and options for as long as the sequence still `fails`. No single one can go after that.
inline Sequence shrink(Sequence sequence, const std::function<bool(const Sequence&)>& fails) {
  bool hasShrunk = true;
  // `simplify` returns whether there was anything to drop.
  const auto attempt = [&](const auto& simplify) {
    Sequence simpler = sequence;
    if (!simplify(simpler)) return false;
    const auto suits = [&](const Step& step) { return step.action->suits(simpler.setup); };
    if (!std::ranges::all_of(simpler.steps, suits) || !fails(simpler)) return false;
    sequence = std::move(simpler);
    return hasShrunk = true;
  };
  while (std::exchange(hasShrunk, false)) {
    for (const std::ptrdiff_t count : {16, 8, 4, 2, 1}) {
      for (std::ptrdiff_t end = std::ssize(sequence.steps); end >= count;) {
        const auto drop = [&](Sequence& of) {
          return of.steps.erase(of.steps.begin() + end - count, of.steps.begin() + end), true;
        };
        end -= attempt(drop) || count > 2 ? count : 1;
      }
    }
    for (std::size_t i = 0; i < sequence.steps.size(); ++i) {
      attempt([i](Sequence& of) { return of.steps[i].asks.size() > 1 && (of.steps[i].asks.pop_back(), true); });
      attempt([i](Sequence& of) { return std::exchange(of.steps[i].asks[0].plan, std::nullopt).has_value(); });
      attempt([i](Sequence& of) { return std::exchange(of.steps[i].fault, Fault::None) != Fault::None; });
      attempt([i](Sequence& of) { return std::exchange(of.steps[i].isOtherProcess, false); });
    }
    for (bool Setup::*option :
         {&Setup::settles, &Setup::holdsOneKey, &Setup::refusesWhenFull, &Setup::prepays, &Setup::remembersRefusals,
          &Setup::isSharded, &Setup::hasWaysOut, &Setup::rulesChooseOnFailure}) {
      attempt([option](Sequence& of) { return std::exchange(of.setup.*option, false); });
    }
    attempt([](Sequence& of) { return std::exchange(of.setup.ban, std::nullopt).has_value(); });
  }
  return sequence;
}

}  // namespace simulation
