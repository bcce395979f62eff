#pragma once

#include <algorithm>
#include <ctime>
#include <iomanip>
#include <nlohmann/json.hpp>
#include <ostream>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>

#include "../support/svg.hpp"
#include "../support/text.hpp"
#include "outcome.hpp"

namespace replay {

inline std::string utc(Time time) {
  const std::time_t seconds = std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count();
  std::ostringstream out;
  out << std::put_time(std::gmtime(&seconds), "%F %T UTC");
  return out.str();
}

/// "min" for a minute and "10s" for ten seconds, as in a rate.
inline std::string periodName(std::chrono::seconds period) {
  if (period > std::chrono::days{366})
    return std::to_string(period / std::chrono::days{1}) + "day";  // too long for one
  const std::string rate = ratekit::Rate{1, period}.toString();
  return rate.substr(rate.find('/') + 1);
}

/// "12 (3.4%)".
inline std::string withShare(std::int64_t part, std::int64_t whole) {
  std::ostringstream out;
  out << part << " (" << std::fixed << std::setprecision(1)
      << (whole == 0 ? 0 : 100.0 * static_cast<double>(part) / static_cast<double>(whole)) << "%)";
  return out.str();
}

inline std::string printable(const std::string& client) {
  return std::all_of(client.begin(), client.end(), text::isPrintable) ? client : text::quote(client);
}

inline void writeText(std::ostream& out, const Results& results) {
  const auto row = [&out](std::string_view label) -> std::ostream& {
    return out << "  " << std::left << std::setw(18) << label;
  };
  out << results.requests << " requests from " << results.clients << " clients, " << utc(results.period.first) << " to "
      << utc(results.period.last) << '\n';
  if (results.refusedByRules) {
    out << "the rules together refuse "
        << withShare(*results.refusedByRules, static_cast<std::int64_t>(results.requests)) << '\n';
  }
  for (const Outcome& outcome : results.outcomes) {
    out << '\n' << outcome.name << (outcome.shadow ? " (shadow)\n" : "\n");
    if (results.refusedByRules) row("matched") << outcome.total() << '\n';
    row("admitted") << outcome.admitted << '\n';
    row(outcome.shadow ? "would be refused" : "refused") << withShare(outcome.refused, outcome.total()) << '\n';
    if (outcome.refusedByOthers > 0) row("refused by others") << outcome.refusedByOthers << '\n';
    row("clients affected") << outcome.clientsAffected << '\n';
    std::string_view label = "refused most";
    for (const ClientTally& tally : outcome.refusedMost) {
      row(std::exchange(label, "")) << printable(tally.client) << ": " << tally.refused << " of " << tally.total()
                                    << '\n';
    }
    if (outcome.canBan) row("bans") << outcome.bans << ", of " << outcome.banned.size() << " client(s)\n";
    for (std::size_t i = 0; i < std::min(clientsShown, outcome.banned.size()); ++i) {
      const auto& [client, first, bans] = outcome.banned[i];
      row(i == 0 ? "banned most" : "") << printable(client) << ": " << bans << ", from " << utc(first) << '\n';
    }
    for (const std::string& note : outcome.notes) row("note") << note << '\n';
  }
}

inline void writeJson(std::ostream& out, const Results& results) {
  using Ordered = nlohmann::ordered_json;
  const bool ofRules = results.refusedByRules.has_value();
  Ordered all = Ordered::array();
  for (const Outcome& outcome : results.outcomes) {
    const auto addCounts = [&](Ordered& object, const Tally& tally) {
      if (ofRules) object["matched"] = tally.total();
      object["admitted"] = tally.admitted;
      object["refused"] = outcome.shadow ? 0 : tally.refused;
      if (!ofRules) return;
      object["shadowRefused"] = outcome.shadow ? tally.refused : 0;
      object["refusedByOthers"] = tally.refusedByOthers;
    };
    Ordered& object = all.emplace_back();
    object[ofRules ? "rule" : "policy"] = outcome.name;
    if (ofRules) object["shadow"] = outcome.shadow;
    addCounts(object, outcome);
    object["clients"] = results.clients;
    object["clientsAffected"] = outcome.clientsAffected;
    object["refusedMost"] = Ordered::array();
    for (const ClientTally& tally : outcome.refusedMost) {
      Ordered& client = object["refusedMost"].emplace_back();
      client["client"] = tally.client;
      addCounts(client, tally);
    }
    object["unreadableLines"] = results.unreadableLines;
    if (!ofRules) continue;
    object["bans"] = outcome.bans;
    object["banned"] = Ordered::array();
    for (const auto& [client, first, bans] : outcome.banned) {
      object["banned"].push_back({{"client", client}, {"bans", bans}, {"first", utc(first)}});
    }
    object["requests"] = results.requests;
    object["requestsRefused"] = *results.refusedByRules;
    object["notes"] = outcome.notes;
    object["warnings"] = results.warnings;
  }
  out << all.dump(2, ' ', false, Ordered::error_handler_t::replace) << '\n';
}

/// One chart for each policy or rule, all to one scale.
inline void writeSvg(std::ostream& out, const Results& results) {
  constexpr double left = 80;
  constexpr double width = 860;
  constexpr double height = 120;
  constexpr double spacing = 185;
  Svg svg{out, left + width + 20, 25 + spacing * static_cast<double>(results.outcomes.size())};
  svg.text(left, 20, "Requests per " + periodName(results.period.step()));
  svg.legend(left + width - 160, 20);

  std::int64_t peak = 1;
  for (const Outcome& outcome : results.outcomes) {
    for (const Tally& tally : outcome.timeline) peak = std::max(peak, tally.admitted + tally.refused);
  }
  const auto scaled = [&](std::int64_t count) {
    return height * static_cast<double>(count) / static_cast<double>(peak);
  };

  double base = -5;
  for (const Outcome& outcome : results.outcomes) {
    base += spacing;
    svg.text(left, base - height - 10,
             outcome.name + ": " + std::to_string(outcome.refused) + " of " + std::to_string(outcome.total()) +
                 (outcome.shadow ? " would be refused" : " refused"));
    svg.box(left, base, width, 1, Svg::guide);
    svg.text(left - 6, base, "0", "end");
    svg.text(left - 6, base - height + 10, std::to_string(peak), "end");
    svg.text(left, base + 17, utc(results.period.first));
    svg.text(left + width, base + 17, utc(results.period.last), "end");
    const double bar = width / static_cast<double>(outcome.timeline.size());
    double x = left;
    for (const Tally& tally : outcome.timeline) {
      svg.box(x, base - scaled(tally.admitted), 0.85 * bar, scaled(tally.admitted), Svg::admitted);
      svg.box(x, base - scaled(tally.admitted + tally.refused), 0.85 * bar, scaled(tally.refused), Svg::refused);
      x += bar;
    }
  }
}

}  // namespace replay
