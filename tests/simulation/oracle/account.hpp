#pragma once

#include <algorithm>
#include <set>
#include <tuple>

#include "history.hpp"

namespace simulation {

/// Whether something is known to have happened. After a lost reply, for instance, it is not.
enum class Did { Maybe, Surely };

struct Range {
  std::int64_t least = 0;
  std::int64_t most = 0;

  [[nodiscard]] bool holds(std::int64_t value) const { return least <= value && value <= most; }
};

/// One key's usage in one limit, as the least and the most that the manual allows. They are the same until it leaves
/// something open, and again once the key is at rest.
class Account {
 public:
  explicit Account(const Plan& plan) : least_{{plan.limit, 0, plan.rate}}, most_{least_}, chargedUnder_{plan} {}

  [[nodiscard]] Range used(Micros at) const { return {least_.at(at).usedAt(at), most_.at(at).usedAt(at)}; }

  [[nodiscard]] bool mayBeEvicted(Micros now) const {
    return std::ranges::any_of(chargedUnder_, [&](const Plan& plan) { return used(now).least <= plan.capacity / 2; });
  }

  /// The key is charged under `plan`, and a bucket drains at its rate from now on.
  void adopt(Micros now, const Plan& plan, Did did) {
    if (did == Did::Surely) chargedUnder_.clear();
    chargedUnder_.insert(plan);
    updateRates(now);
  }

  /// A call that takes nothing changes a bucket's rate only to a faster one.
  void adoptIfFaster(Micros now, const Plan& plan, Did did) {
    const auto isSlower = [&](const Plan& old) { return old.rate < plan.rate; };
    if (std::ranges::none_of(chargedUnder_, isSlower)) return;
    if (did == Did::Surely) std::erase_if(chargedUnder_, isSlower);
    adopt(now, plan, Did::Maybe);
  }

  /// It was counted at some time in `when`.
  void take(Range when, Count n, Serial ticket, Did did) {
    if (did == Did::Surely) least_.add({when.least, n, ticket});
    most_.add({when.most, n, ticket});
  }

  void refund(Micros now, Count n, Did did) {
    least_.add({now, -n});
    if (did == Did::Surely) most_.add({now, -n});
  }

  void settle(Serial ticket, Count cost, Did did) {
    if (did == Did::Surely && least_.settlesExactly(ticket) && most_.settlesExactly(ticket)) most_.settle(ticket, cost);
    least_.settle(ticket, cost);
  }

  void reset(Micros now, Did did) {
    least_.clear(now);
    if (did == Did::Surely) most_.clear(now);
  }

  /// Its open tickets give nothing back.
  void closeTickets(Micros now) {
    least_ = History{least_.at(now)};
    most_ = History{most_.at(now)};
  }

  /// A copy under `to`, converted and cut.
  [[nodiscard]] Account converted(Micros now, const Plan& to) const {
    const auto [smallest, largest] = std::ranges::minmax(chargedUnder_, {}, &Plan::capacity);
    Account result{to};
    result.least_ = History{least_.at(now).converted(largest, to)};
    result.most_ = History{most_.at(now).converted(smallest, to)};
    return result;
  }

  /// `reconfigure` within a limit leaves a key alone that was last charged under other numbers than `from`.
  void reconfigure(Micros now, const Plan& from, const Plan& to) {
    if (!chargedUnder_.contains(from)) return;
    const Account cut = converted(now, to);
    if (chargedUnder_.size() == 1) {
      *this = cut;
    } else {
      least_.clear(now);
      most_ = History{most_.at(now)};
      for (const Plan& plan : cut.chargedUnder_) adopt(now, plan, Did::Maybe);
    }
  }

  /// The larger usage holds whole, and of two alike the one that rests later.
  void keepLarger(Micros now, const Account& other) {
    const auto rank = [now](const History& of) {
      const Tally tally = of.at(now);
      return std::tuple{tally.usedAt(now), tally.level, tally.restsAt()};
    };
    if (other.used(now).most == 0) return;  // nothing comes over, so the tickets stay open
    if (used(now).most == 0 || rank(other.least_) > rank(most_)) {
      *this = other;
    } else if (rank(least_) <= rank(other.most_)) {
      beEither(now, other);
    }
    closeTickets(now);
    if (other.used(now).least == 0) least_.clear(now);
  }

 private:
  void beEither(Micros now, const Account& other) {
    const Tally ours = most_.at(now);
    const Tally theirs = other.most_.at(now);
    Tally low{ours.limit, now, least_.at(now).rate, std::min(least_.at(now).level, other.least_.at(now).level)};
    Tally high{ours.limit, now, ours.rate, std::max(ours.level, theirs.level)};
    if (ours.limit.isAligned() && ours.limit.algorithm != Algorithm::SlidingCounter) {
      low.add(std::max(used(now).least, other.used(now).least));
    }
    if (!ours.limit.isBucket()) high.add(std::max(ours.usedAt(now), theirs.usedAt(now)));
    least_ = History{low};
    most_ = History{high};
    for (const Plan& plan : other.chargedUnder_) adopt(now, plan, Did::Maybe);
  }

  void updateRates(Micros now) {
    const auto [slowest, fastest] = std::ranges::minmax(chargedUnder_, {}, &Plan::rate);
    least_.setRate(now, fastest.rate);
    most_.setRate(now, slowest.rate);
  }

  History least_;
  History most_;
  std::set<Plan> chargedUnder_;  // one of these
};

}  // namespace simulation
