#pragma once

#include <array>
#include <string>
#include <utility>

#include "world.hpp"

namespace simulation {

inline std::string describe(const Plan& plan) { return '"' + plan.text() + '"'; }

inline std::string describe(const Setup& setup) {
  const std::array modes{"Open", "Closed", "Local"};
  std::string text = std::string{setup.isHttp ? "a middleware of " : "a limiter of "} + describe(setup.plans.front());
  text +=
      setup.isRedis ? std::string{" in Redis, "} + modes.at(static_cast<std::size_t>(setup.onFailure)) : " in memory";
  for (const auto& [isSet, name] : {std::pair{setup.settles, ", settles"},
                                    {setup.hasWaysOut, ", ways out"},
                                    {setup.rulesChooseOnFailure, ", onFailure by rule"},
                                    {setup.holdsOneKey, ", maxKeys 1"},
                                    {setup.refusesWhenFull, ", WhenFull::Refuse"},
                                    {setup.skipsRestarts, ", never restarted"},
                                    {setup.prepays, ", prepay"},
                                    {setup.remembersRefusals, ", rememberRefusals"},
                                    {setup.isSharded, ", a call for each key"}}) {
    if (isSet) text += name;
  }
  if (const auto& ban = setup.ban) {
    text += ", a ban after " + std::to_string(ban->after) + " within " + std::to_string(ban->within / second) +
            " s for " + std::to_string(ban->lasts / second) + " s";
  }
  return text;
}

inline std::string describe(const Step& step) {
  const auto key = [](const Ask& ask) { return ask.key + (ask.plan ? " with " + describe(*ask.plan) : ""); };
  const auto need = [&](const Ask& ask) { return std::to_string(ask.n) + " of " + key(ask); };
  std::string text = step.action->text;
  for (const auto& [name, value] :
       {std::pair<std::string, std::string>{"{key}", key(step.ask())},
        {"{name}", step.ask().key},
        {"{need}", need(step.ask())},
        {"{needs}", need(step.ask()) + (step.asks.size() > 1 ? " and " + need(step.asks[1]) : "")},
        {"{n}", std::to_string(step.ask().n)},
        {"{plan}", describe(step.plan)},
        {"{span}", std::to_string(step.span / 1000) + " ms"},
        {"{pick}", std::to_string(step.pick)}}) {
    if (const std::size_t at = text.find(name); at != std::string::npos) text.replace(at, name.size(), value);
  }
  if (step.isOtherProcess) text += " [in another process]";
  if (step.fault == Fault::None) return text;
  return text + (step.sparesFirstCall ? " [after one call, " : " [") +
         (step.fault == Fault::Unsent ? "nothing is sent]" : "replies are lost]");
}

}  // namespace simulation
