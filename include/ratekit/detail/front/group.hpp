#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include <ratekit/detail/front/claim.hpp>
#include <ratekit/need.hpp>

namespace ratekit::detail {

/// Several limits under one lock: theirs, taken in the order of their addresses, so that no two groups deadlock.
class Group {
 public:
  struct Member {
    const Claim* claim;
    const void* lock;
    Count n;
    int index;  // where the caller first named it
    Time now = 0;
    Decision decision{};
    bool hasRoom = false;  // holds a place in its table that no key fills yet
    bool isNewKey = false;
  };

  explicit Group(std::span<const Need> needs) {
    members_.reserve(needs.size());
    for (const Need& need : needs) {
      members_.push_back({need.claim_.get(), need.claim_->lockAddress(), need.n_, static_cast<int>(members_.size())});
    }
    std::sort(members_.begin(), members_.end(), [](const Member& a, const Member& b) {
      return a.lock == b.lock ? a.index < b.index : std::less{}(a.lock, b.lock);
    });
    mergeRepeats();
  }

  [[nodiscard]] std::span<Member> members() noexcept { return members_; }

  void lock() {
    forEachLock([](const Claim& claim) { claim.lock(); });
  }
  void unlock() {
    forEachLock([](const Claim& claim) { claim.unlock(); });
  }

  /// Asks every limit, and calls `take()` with all locked if all admit and `agree()` too. Returns whether it did.
  /// Either way each member has its decision. `agree` is always called, locked.
  template <std::predicate Agree, std::invocable Take>
  bool transact(Agree agree, Take take) {
    for (Member& member : members_) member.now = member.claim->now();
    bool taken = false;
    while (Member* homeless = attempt(agree, take, taken)) {
      const Decision room = homeless->claim->makeRoom(homeless->now, {homeless->n, homeless->decision.limit});
      if (room.allowed) continue;
      homeless->decision = room;
      break;
    }
    for (Member& member : members_) member.claim->finish(member.now, std::exchange(member.hasRoom, false));
    return taken;
  }

  /// Refused, the limit with the longest wait; admitted, the one with the least left, and the longest delay.
  [[nodiscard]] Decision summary() const {
    const auto saysMore = [](const Decision& a, const Decision& b) {
      if (a.allowed != b.allowed) return b.allowed;
      return a.allowed ? Share{a.remaining, a.limit} < Share{b.remaining, b.limit} : a.retryAfter > b.retryAfter;
    };
    Decision chosen{.allowed = true, .reason = Reason::Ok, .limit = unlimited, .remaining = unlimited};
    std::chrono::nanoseconds delay{};
    for (const Member& member : members_) {
      delay = most(delay, member.decision.delay);
      if (&member == members_.data() || saysMore(member.decision, chosen) ||
          (!saysMore(chosen, member.decision) && member.index < chosen.index)) {
        chosen = member.decision;
        chosen.index = member.index;
      }
    }
    if (chosen.allowed) chosen.delay = delay;
    return chosen;
  }

 private:
  /// A limit named twice pays the sum. One negative cost spoils it.
  void mergeRepeats() {
    auto end = members_.begin();
    for (const Member& member : members_) {
      auto twin = end;
      for (auto kept = end; kept != members_.begin() && (--kept)->lock == member.lock;) {
        if (kept->claim->isSameLimit(*member.claim)) twin = kept;
      }
      if (twin == end) {
        *end++ = member;
      } else {
        twin->n = least(twin->n, member.n) < 0 ? -1 : after(twin->n, member.n);
      }
    }
    members_.erase(end, members_.end());
  }

  template <class Action>
  void forEachLock(Action action) {
    const void* previous = nullptr;
    for (const Member& member : members_) {
      if (std::exchange(previous, member.lock) != member.lock) action(*member.claim);
    }
  }

  /// Returns a member that must find room first, if that is all that stands in the way.
  template <class Agree, class Take>
  Member* attempt(Agree& agree, Take& take, bool& taken) {
    const Locked locked{*this};
    bool admitted = true;
    for (Member& member : members_) {
      member.decision = member.claim->peek(member.now, member.n);
      admitted = admitted && member.decision.allowed;
    }
    if (!agree() || !admitted) return nullptr;
    for (Member& member : members_) {
      member.isNewKey = member.decision.resetAfter.count() > 0 && member.claim->isNewKey(member.now);
      if (member.isNewKey && !member.hasRoom) member.hasRoom = member.claim->takeRoom();
      if (member.isNewKey && !member.hasRoom) return &member;
    }
    take();
    for (Member& member : members_) member.hasRoom = member.hasRoom && !member.isNewKey;
    taken = true;
    return nullptr;
  }

  std::vector<Member> members_;
};

}  // namespace ratekit::detail
