#pragma once

#include <memory>
#include <mutex>
#include <utility>

#include <ratekit/clock/sleep.hpp>
#include <ratekit/detail/store/line.hpp>

namespace ratekit::detail {

/// A place in a line for a waiter that the line cannot serve, because it needs other limits too, or a round trip.
/// It is told when it is first, and then takes by itself.
class Guest final : Place {
 public:
  Guest(std::shared_ptr<Line> line, Signal& wakes, std::uint64_t arrival, Time now, Nanos timeout)
      : Place{wakes, arrival}, line_{std::move(line)}, timeLimit_{after(now, timeout)}, lastSeen_{now} {
    from = now;
    turn.at = now;
    const std::lock_guard lock{*line_};
    line_->join(*this);
  }

  ~Guest() override { leave(lastSeen_, false); }

  bool isFirst(Time now) {
    const std::lock_guard lock{*line_};
    line_->serve(lastSeen_ = now);
    since_ = from;
    headDueAt_ = line_->head() == this ? forever : line_->nextEvent();
    return line_->isFirst(*this, now);
  }

  /// The earliest time at which it may count as admitted, as of `isFirst`.
  [[nodiscard]] Time since() const noexcept { return since_; }
  [[nodiscard]] Time timeLimit() const noexcept { return timeLimit_; }
  [[nodiscard]] bool hasTimedOut(Time now) const noexcept { return now >= timeLimit_ && timeLimit_ != forever; }

  /// For a guest that wants to look again at `time`, or with `forever` only when it is told.
  [[nodiscard]] Alarm alarm(Time time) const noexcept {
    return {least(time, timeLimit_), time == forever ? headDueAt_ : forever};
  }

  /// Lets those behind pass until `holding`, and tells them when this guest next acts.
  void announce(Time holding, Time next, Time now) {
    const std::lock_guard lock{*line_};
    holdsFrom = holding;
    turn.at = next;
    line_->serve(now);
  }

  void leave(Time now, bool admitted) {
    if (!line_) return;
    const std::shared_ptr<Line> line = std::exchange(line_, nullptr);
    const std::lock_guard lock{*line};
    line->leave(*this, admitted ? longAgo : least(now, timeLimit_), now);
  }

 private:
  Turn attempt(Time /*now*/, bool /*first*/) override { return turn; }
  [[nodiscard]] bool isGuest() const noexcept override { return true; }

  std::shared_ptr<Line> line_;
  Time timeLimit_;
  Time lastSeen_;
  Time since_ = longAgo;
  Time headDueAt_ = forever;
};

}  // namespace ratekit::detail
