#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "names.hpp"
#include "timestamp.hpp"

namespace replay {

inline constexpr std::size_t clientsShown = 5;

enum class Fate { Admitted, Refused, RefusedByOthers };

struct Tally {
  std::int64_t admitted = 0;
  std::int64_t refused = 0;          // or would have been, by a shadow rule
  std::int64_t refusedByOthers = 0;  // other rules, while this one had room

  void count(Fate fate) { ++(fate == Fate::Admitted ? admitted : fate == Fate::Refused ? refused : refusedByOthers); }
  [[nodiscard]] std::int64_t total() const { return admitted + refused + refusedByOthers; }
};

struct ClientTally : Tally {
  std::string client;
};

/// The bans that the requests of one client started.
struct ClientBans {
  std::string client;
  Time first;
  std::int64_t bans = 0;
};

/// What one policy or rule would have done.
struct Outcome : Tally {
  std::string name{};
  std::size_t clientsAffected = 0;
  std::vector<ClientTally> refusedMost{};
  std::vector<Tally> timeline{};  // one for each step of the period
  bool shadow = false;
  bool canBan = false;
  std::int64_t bans = 0;
  std::vector<ClientBans> banned{};  // all of them, those with the most bans first
  std::vector<std::string> notes{};  // what the log could not tell about a rule
};

/// From the first request to the last.
struct Period {
  Time first;
  Time last;

  /// The shortest round length that cuts it into at most 200 steps.
  [[nodiscard]] std::chrono::seconds step() const {
    const auto span = std::chrono::floor<std::chrono::seconds>(last - first);
    for (const int step : {1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21'600}) {
      if (span.count() / step < 200) return std::chrono::seconds{step};
    }
    return std::chrono::floor<std::chrono::days>(span / 200) + std::chrono::days{1};
  }
};

/// All that a report tells.
struct Results {
  std::size_t requests;
  std::size_t clients;
  Period period;
  std::vector<Outcome> outcomes{};
  std::optional<std::int64_t> refusedByRules{};  // by any of them; nothing where the outcomes are those of policies
  std::int64_t unreadableLines = 0;
  std::vector<std::string> warnings{};  // about the log as a whole
};

/// Adds up one `Outcome`.
class Recorder {
 public:
  Recorder(const Period& period, const Names& clients)
      : clients_{&clients}, start_{period.first}, step_{period.step()} {
    outcome_.timeline.resize(stepOf(period.last) + 1);
  }

  void record(Time time, std::uint32_t client, Fate fate) {
    outcome_.count(fate);
    clientsByFate_[static_cast<std::size_t>(fate)].push_back(client);
    outcome_.timeline[stepOf(time)].count(fate);
  }

  /// To be called in the order of time.
  void recordBan(Time time, std::uint32_t client) {
    ++outcome_.bans;
    ++bansByClient_.try_emplace(client, ClientBans{(*clients_)[client], time}).first->second.bans;
  }

  [[nodiscard]] Outcome outcome(const std::string& name) const {
    Outcome outcome = outcome_;
    outcome.name = name;
    std::vector<Tally> byClient(clients_->size());
    for (const Fate fate : {Fate::Admitted, Fate::Refused, Fate::RefusedByOthers}) {
      for (const std::uint32_t client : clientsByFate_[static_cast<std::size_t>(fate)]) byClient[client].count(fate);
    }
    auto& most = outcome.refusedMost;
    for (std::size_t id = 0; id < byClient.size(); ++id) {
      if (byClient[id].refused > 0) most.push_back({byClient[id], (*clients_)[id]});
    }
    outcome.clientsAffected = most.size();
    const auto shown = most.begin() + static_cast<std::ptrdiff_t>(std::min(clientsShown, most.size()));
    std::partial_sort(most.begin(), shown, most.end(), [](const ClientTally& a, const ClientTally& b) {
      return a.refused != b.refused ? a.refused > b.refused : a.client < b.client;
    });
    most.erase(shown, most.end());
    for (const auto& entry : bansByClient_) outcome.banned.push_back(entry.second);
    std::stable_sort(outcome.banned.begin(), outcome.banned.end(), [](const ClientBans& a, const ClientBans& b) {
      return a.bans != b.bans ? a.bans > b.bans : a.first < b.first;
    });
    return outcome;
  }

 private:
  [[nodiscard]] std::size_t stepOf(Time time) const { return static_cast<std::size_t>((time - start_) / step_); }

  const Names* clients_;
  Time start_;
  std::chrono::seconds step_;
  Outcome outcome_;
  // Tallied at the end, in one loop where the cache misses overlap.
  std::array<std::vector<std::uint32_t>, 3> clientsByFate_;
  std::map<std::uint32_t, ClientBans> bansByClient_;
};

}  // namespace replay
