#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include <ratekit/detail/front/group.hpp>
#include <ratekit/detail/wait/guest.hpp>
#include <ratekit/detail/wait/waiter.hpp>

namespace ratekit::detail {

/// One wait for several limits, in steps like `Wait`.
///
/// It stands in the line of every limit, but holds one up only from the time at which others could still delay it
/// there. So a large request is not starved, and a user who must wait an hour does not stall a shared limit as long.
class GroupWait {
 public:
  GroupWait(std::span<const Need> needs, WaitRequest request, Signal& signal) : group_{needs}, signal_{signal} {
    const std::uint64_t ticket = Place::nextTicket();
    for (Group::Member& member : group_.members()) {
      if (member.n != 0) stands_.emplace_back(member, signal, ticket, request.timeout);
    }
  }

  std::optional<Alarm> step() {
    signal_.clear();
    if (result_.admitted()) return sitOutDelay();
    if (signal_.stopped()) return finish(Turn::Status::GaveUp);

    const Stand* heldUp = nullptr;
    for (Stand& stand : stands_) {
      if (!stand.guest.isFirst(stand.member.claim->now())) heldUp = &stand;
    }
    const bool taken = group_.transact([&] { return look() && heldUp == nullptr; }, [this] { take(); });
    if (taken) {
      finish(Turn::Status::Admitted);
      return sitOutDelay();
    }
    for (const Group::Member& member : group_.members()) {
      if (!isBad(member.decision)) continue;
      result_ = {.n = member.n, .limit = member.decision.limit, .reason = member.decision.reason};
      return finish(Turn::Status::Impossible);
    }
    return planSleep(heldUp);
  }

  void sleep(Alarm alarm, ThreadSignal& signal) const { sleeper_->member.claim->sleep(alarm, signal); }
  [[nodiscard]] const WaitResult& result() const noexcept { return result_; }

 private:
  /// Our place in one limit's line. Times are by that limit's clock.
  struct Stand {
    Stand(Group::Member& of, Signal& wakes, std::uint64_t arrival, Nanos timeout)
        : guest{of.claim->line(), wakes, arrival, of.claim->now(), timeout}, member{of} {}

    [[nodiscard]] Nanos untilDue() const noexcept {
      if (member.decision.reason == Reason::TableFull) return member.decision.retryAfter.count();
      return outlook.isDue ? 0 : until(member.now, outlook.plan.due);
    }
    [[nodiscard]] Nanos lateness() const noexcept { return until(outlook.plan.due, member.now); }

    Guest guest;
    Group::Member& member;
    Outlook outlook{};
    Time release = longAgo;
    Booking booking;
  };

  static bool isBad(const Decision& decision) noexcept {
    return decision.reason == Reason::Invalid || decision.reason == Reason::TooLarge;
  }

  /// Works out when the last limit admitted us, and whether we would be through all delays in time.
  bool look() {
    Nanos lateness = forever;
    bool due = true;
    for (Stand& stand : stands_) {
      if (isBad(stand.member.decision)) return false;
      stand.outlook = stand.member.claim->outlook(stand.member.now, stand.member.n, stand.guest.since());
      due = due && stand.outlook.isDue;
      lateness = least(lateness, stand.lateness());
    }
    if (!due) return false;
    bool inTime = true;
    for (Stand& stand : stands_) {
      const Time moment = before(stand.member.now, lateness);
      if (stand.lateness() > lateness)
        stand.outlook = stand.member.claim->outlook(stand.member.now, stand.member.n, moment);
      stand.release = after(moment, until(stand.outlook.plan.due, stand.outlook.plan.release));
      inTime = inTime && stand.release != forever && stand.release <= stand.guest.timeLimit();
    }
    return inTime;
  }

  void take() {
    for (Stand& stand : stands_) {
      stand.booking = stand.member.claim->book(stand.member.now, stand.member.n, stand.outlook.plan.takeAt);
    }
  }

  std::optional<Alarm> sitOutDelay() {
    for (const Stand& stand : stands_) {
      if (stand.release <= stand.member.now || stand.release <= stand.member.claim->now()) continue;
      sleeper_ = &stand;
      if (!signal_.stopped()) return Alarm{stand.release};
      for (const Stand& booked : stands_) booked.member.claim->cancel(booked.member.claim->now(), booked.booking);
      result_.status = Turn::Status::GaveUp;
      break;
    }
    return std::nullopt;
  }

  std::optional<Alarm> planSleep(const Stand* heldUp) {
    const Stand* slowest = &stands_.front();
    for (const Stand& stand : stands_) {
      if (stand.guest.hasTimedOut(stand.member.now)) return finish(Turn::Status::GaveUp);
      if (stand.untilDue() > slowest->untilDue()) slowest = &stand;
    }
    const Nanos wait = slowest->untilDue();
    sleeper_ = wait == 0 && heldUp != nullptr ? heldUp : slowest;
    const Alarm alarm = sleeper_->guest.alarm(wait > 0 ? after(sleeper_->member.now, wait) : forever);
    for (Stand& stand : stands_) {
      const Time now = stand.member.now;
      const bool holds = stand.untilDue() == wait || stand.outlook.recovery >= wait;
      const Time holdsFrom = wait == forever ? forever : after(now, most(wait - stand.outlook.recovery, 0));
      stand.guest.announce(holds ? longAgo : holdsFrom, after(now, until(sleeper_->member.now, alarm.earliest())), now);
    }
    return alarm;
  }

  std::nullopt_t finish(Turn::Status status) {
    result_.status = status;
    for (Stand& stand : stands_) stand.guest.leave(stand.member.claim->now(), status == Turn::Status::Admitted);
    return std::nullopt;
  }

  Group group_;
  Signal& signal_;
  std::deque<Stand> stands_;
  const Stand* sleeper_ = nullptr;  // whose clock the next alarm is by
  WaitResult result_;
};

/// The needs of a `waitAll`, as `blockOn` wants them.
struct NeedList : std::span<const Need> {
  using Waiter = GroupWait;
};

}  // namespace ratekit::detail
