#pragma once

#include <map>
#include <string>

#include "account.hpp"

namespace simulation {

struct BanTerms {
  Count after = 0;
  Micros within = 0;
  Micros lasts = 0;
};

/// The refusals that one store may have counted towards a ban, for each key.
class RefusalCounts {
 public:
  void add(const std::string& key, const BanTerms& terms, Micros now, Did did) {
    const Plan log{{Algorithm::SlidingLog, terms.within}, terms.after};
    counts_.try_emplace(key, log).first->second.take({now, now}, 1, noTicket, did);
  }

  void clear(const std::string& key, Micros now, Did did) {
    if (counts_.contains(key)) counts_.at(key).reset(now, did);
  }

  [[nodiscard]] Range of(const std::string& key, Micros now) const {
    return counts_.contains(key) ? counts_.at(key).used(now) : Range{};
  }

 private:
  std::map<std::string, Account> counts_;
};

}  // namespace simulation
