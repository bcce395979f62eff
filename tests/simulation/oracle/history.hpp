#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "tally.hpp"

namespace simulation {

/// Names one take that can be settled.
using Serial = int;
inline constexpr Serial noTicket = 0;

/// A usage as the list of its changes. A settlement rewrites a take, as if the true cost had been taken at the start.
class History {
 public:
  struct Change {
    Micros time;
    Count n;
    Serial ticket = noTicket;
    Count rate = 0;  ///< if it is a new one
  };

  explicit History(Tally start) : start_{std::move(start)}, rate_{start_.rate} {}

  [[nodiscard]] Tally at(Micros now) const {
    Tally tally = start_;
    for (const Change& change : changes_) {
      tally.advance(change.time);
      tally.add(change.n);
      if (change.rate != 0) tally.rate = change.rate;
    }
    tally.advance(now);
    return tally;
  }

  /// The change may be dated back.
  void add(Change change) {
    change.time = std::max(change.time, start_.time);
    const auto isLater = [&](const Change& other) { return other.time > change.time; };
    changes_.insert(std::find_if(changes_.begin(), changes_.end(), isLater), change);
  }

  void setRate(Micros now, Count rate) {
    if (std::exchange(rate_, rate) != rate) add({now, 0, noTicket, rate});
  }

  void clear(Micros now) { *this = History{Tally{start_.limit, now, rate_}}; }

  void settle(Serial ticket, Count cost) {
    for (Change& change : changes_) change.n = change.ticket == ticket ? cost : change.n;
  }

  /// A little less may come back after a refund, and in a bucket after anything but other tickets.
  [[nodiscard]] bool settlesExactly(Serial ticket) const {
    const auto isOwn = [&](const Change& change) { return change.ticket == ticket; };
    return std::none_of(
        std::find_if(changes_.begin(), changes_.end(), isOwn), changes_.end(),
        [&](const Change& later) { return later.n < 0 || (start_.limit.isBucket() && later.ticket == noTicket); });
  }

 private:
  Tally start_;
  Count rate_;
  std::vector<Change> changes_;
};

}  // namespace simulation
