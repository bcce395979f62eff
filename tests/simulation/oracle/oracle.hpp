#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "account.hpp"
#include "bans.hpp"

namespace simulation {

/// One need of a request.
struct Demand {
  std::string key;
  Plan plan;
  Count n = 0;
  Serial ticket = noTicket;

  [[nodiscard]] bool isFree() const { return n == 0 || plan.limit.isUnlimited(); }
};
using Demands = std::vector<Demand>;

/// A limit that is named twice pays the sum, under the smaller policy.
inline Demands merged(const Demands& demands) {
  Demands result;
  for (const Demand& demand : demands) {
    const auto twin = std::ranges::find_if(
        result, [&](const Demand& other) { return other.key == demand.key && other.plan.limit == demand.plan.limit; });
    if (twin == result.end()) {
      result.push_back(demand);
      continue;
    }
    twin->n += demand.n;
    if (demand.plan.capacity < twin->plan.capacity) twin->plan = demand.plan;
  }
  return result;
}

inline bool isTooLarge(const Demands& demands) {
  return std::ranges::any_of(merged(demands), [](const Demand& of) { return !of.isFree() && of.n > of.plan.capacity; });
}

/// What one store may hold: each key's policy, its block, and its usage in each limit.
class Oracle {
 public:
  Oracle(const Micros& now, const Plan& standard, bool isRedis) : now_{&now}, standard_{standard}, isRedis_{isRedis} {}

  [[nodiscard]] const Plan& standard() const { return standard_; }
  [[nodiscard]] const Plan& planOf(const std::string& key) const {
    return ownPlans_.contains(key) ? ownPlans_.at(key) : standard_;
  }

  /// How often usage has been given back or cleared.
  [[nodiscard]] int reliefs() const { return reliefs_; }

  Account& account(const Demand& of) { return accounts_.try_emplace({of.key, of.plan.limit}, of.plan).first->second; }

  Range blockedFor(const Demand& demand, Micros at) {
    Range left;
    if (demand.plan.limit.isUnlimited()) return left;
    for (const Range* end : blocksOf(demand)) {
      left = {std::max(left.least, end->least - at), std::max(left.most, end->most - at)};
    }
    return left;
  }

  bool mayFit(const Demands& demands) { return fits(demands, *now_, &Range::least); }
  bool mustFit(const Demands& demands, Micros at) { return fits(demands, at, &Range::most); }

  /// It may have been counted up to `lead` before now.
  void take(const Demands& demands, Did did, Micros lead = 0) {
    for (const Demand& demand : merged(demands)) {
      demand.isFree() ? call(demand, Did::Maybe) : account(demand).adopt(*now_, demand.plan, did);
    }
    for (const Demand& demand : demands) {
      if (!demand.isFree()) account(demand).take({*now_ - lead, *now_}, demand.n, demand.ticket, did);
    }
  }

  void call(const Demand& demand, Did did) { account(demand).adoptIfFaster(*now_, demand.plan, did); }

  /// As a take, but a key that is in debt under a plan does not take on its slower rate.
  void charge(const Demand& demand, Did did) {
    if (demand.isFree()) return call(demand, Did::Maybe);
    const Range used = account(demand).used(*now_);
    call(demand, did);
    if (used.least <= demand.plan.capacity) {
      account(demand).adopt(*now_, demand.plan, used.most <= demand.plan.capacity ? did : Did::Maybe);
    }
    account(demand).take({*now_, *now_}, demand.n, demand.ticket, did);
  }

  void refund(const Demand& demand, Did did) {
    ++reliefs_;
    call(demand, demand.isFree() ? Did::Maybe : did);
    if (!demand.isFree()) account(demand).refund(*now_, demand.n, did);
  }

  /// At a `cost` below the estimate.
  void settle(const Demand& demand, Count cost, Did did) {
    ++reliefs_;
    account(demand).settle(demand.ticket, cost, did);
    call(demand, Did::Maybe);
  }

  void block(const Demand& demand, Micros span, Did did) {
    if (demand.plan.limit.isUnlimited()) return;
    Range& end = *blocksOf(demand).front();
    end = {std::max(end.least, did == Did::Surely ? *now_ + span : 0), std::max(end.most, *now_ + span)};
  }

  void unblock(const Demand& demand, Did did) {
    for (Range* end : blocksOf(demand)) *end = {0, did == Did::Surely ? 0 : end->most};
  }

  void reset(const Demand& demand, Did did) {
    ++reliefs_;
    account(demand).reset(*now_, did);
    unblock(demand, did);
  }

  void ban(const Demand& demand, Micros span, Did did) {
    block(demand, span, did);
    refusals.clear(demand.key, *now_, did);
  }

  void setPolicy(const std::string& key, const Plan& plan) {
    convert(key, planOf(key), plan);
    ownPlans_[key] = plan;
  }

  void clearPolicy(const std::string& key) {
    convert(key, planOf(key), standard_);
    ownPlans_.erase(key);
  }

  void reconfigure(const auto& allKeys, const Plan& plan) {
    for (const std::string& key : allKeys) {
      if (ownPlans_.contains(key)) continue;
      const bool isWithinLimit = plan.limit == standard_.limit && !plan.limit.isUnlimited();
      isWithinLimit ? account({key, plan}).reconfigure(*now_, standard_, plan) : convert(key, standard_, plan);
    }
    standard_ = plan;
  }

  void reload(const Plan& plan) { standard_ = plan; }

  RefusalCounts refusals;

 private:
  using Place = std::pair<std::string, Limit>;

  bool fits(const Demands& demands, Micros at, std::int64_t Range::*bound) {
    return std::ranges::all_of(merged(demands), [&](const Demand& demand) {
      return demand.isFree() ||
             (blockedFor(demand, at).*bound == 0 && account(demand).used(at).*bound + demand.n <= demand.plan.capacity);
    });
  }

  /// The ends of the blocks that a call heeds; it sets the first. In Redis that lies with the limiter's own policy, and
  /// under an unlimited one with the call's.
  std::array<Range*, 2> blocksOf(const Demand& demand) {
    const Limit called = isRedis_ ? demand.plan.limit : Limit{};
    const Limit own = isRedis_ && !standard_.limit.isUnlimited() ? standard_.limit : called;
    return {&blocks_[{demand.key, own}], &blocks_[{demand.key, called}]};
  }

  void convert(const std::string& key, const Plan& from, const Plan& to) {
    Account& old = account({key, from});
    const Account copy = old.converted(*now_, to);
    old.closeTickets(*now_);
    if (to.limit.isUnlimited()) return unblock({key, to}, Did::Surely);
    if (to.limit == from.limit) {
      old = copy;
    } else {
      account({key, to}).keepLarger(*now_, copy);
    }
  }

  const Micros* now_;
  Plan standard_;
  bool isRedis_;
  int reliefs_ = 0;
  std::map<std::string, Plan> ownPlans_;
  std::map<Place, Account> accounts_;
  std::map<Place, Range> blocks_;
};

}  // namespace simulation
