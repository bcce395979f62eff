#pragma once

#include <algorithm>
#include <ctime>
#include <iomanip>
#include <nlohmann/json.hpp>
#include <ostream>
#include <span>
#include <sstream>
#include <string>

#include "../support/svg.hpp"
#include "../support/text.hpp"
#include "simulation.hpp"

namespace replay {

inline std::string utc(std::chrono::sys_seconds time) {
  const std::time_t seconds = time.time_since_epoch().count();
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

inline void writeText(std::ostream& out, const Traffic& traffic, std::span<const Outcome> outcomes) {
  out << traffic.requests.size() << " requests from " << traffic.clients.size() << " clients, "
      << utc(traffic.requests.front().time) << " to " << utc(traffic.requests.back().time) << '\n'
      << std::fixed << std::setprecision(1);
  for (const Outcome& outcome : outcomes) {
    out << '\n'
        << outcome.policy << "\n  admitted          " << outcome.admitted << "\n  refused           " << outcome.refused
        << " (" << 100.0 * static_cast<double>(outcome.refused) / static_cast<double>(outcome.total())
        << "%)\n  clients affected  " << outcome.clientsAffected << '\n';
    const char* label = "  refused most      ";
    for (const ClientTally& tally : outcome.refusedMost) {
      const bool plain = std::all_of(tally.client.begin(), tally.client.end(), text::isPrintable);
      out << std::exchange(label, "                    ") << (plain ? tally.client : text::quote(tally.client)) << ": "
          << tally.refused << " of " << tally.total() << '\n';
    }
  }
}

inline void writeJson(std::ostream& out, const Traffic& traffic, std::span<const Outcome> outcomes) {
  using Json = nlohmann::ordered_json;
  Json all = Json::array();
  for (const Outcome& outcome : outcomes) {
    Json most = Json::array();
    for (const ClientTally& tally : outcome.refusedMost) {
      most.push_back({{"client", tally.client}, {"admitted", tally.admitted}, {"refused", tally.refused}});
    }
    all.push_back({{"policy", outcome.policy.toString()},
                   {"admitted", outcome.admitted},
                   {"refused", outcome.refused},
                   {"clients", traffic.clients.size()},
                   {"clientsAffected", outcome.clientsAffected},
                   {"refusedMost", most},
                   {"unreadableLines", traffic.unreadable}});
  }
  out << all.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
}

/// One chart for each policy, all to one scale.
inline void writeSvg(std::ostream& out, const Traffic& traffic, std::span<const Outcome> outcomes) {
  constexpr double left = 80;
  constexpr double width = 860;
  constexpr double height = 120;
  constexpr double spacing = 185;
  Svg svg{out, left + width + 20, 25 + spacing * static_cast<double>(outcomes.size())};
  svg.text(left, 20, "Requests per " + periodName(outcomes.front().step));
  svg.legend(left + width - 160, 20);

  std::int64_t peak = 1;
  for (const Tally& tally : outcomes.front().timeline) peak = std::max(peak, tally.total());
  const auto scaled = [&](std::int64_t count) {
    return height * static_cast<double>(count) / static_cast<double>(peak);
  };

  double base = -5;
  for (const Outcome& outcome : outcomes) {
    base += spacing;
    svg.text(left, base - height - 10,
             outcome.policy.toString() + ": " + std::to_string(outcome.refused) + " of " +
                 std::to_string(outcome.total()) + " refused");
    svg.box(left, base, width, 1, Svg::guide);
    svg.text(left - 6, base, "0", "end");
    svg.text(left - 6, base - height + 10, std::to_string(peak), "end");
    svg.text(left, base + 17, utc(traffic.requests.front().time));
    svg.text(left + width, base + 17, utc(traffic.requests.back().time), "end");
    const double bar = width / static_cast<double>(outcome.timeline.size());
    double x = left;
    for (const Tally& tally : outcome.timeline) {
      svg.box(x, base - scaled(tally.admitted), 0.85 * bar, scaled(tally.admitted), Svg::admitted);
      svg.box(x, base - scaled(tally.total()), 0.85 * bar, scaled(tally.refused), Svg::refused);
      x += bar;
    }
  }
}

}  // namespace replay
