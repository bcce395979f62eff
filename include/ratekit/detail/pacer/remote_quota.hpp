#pragma once

#include <optional>
#include <string>
#include <utility>

#include <ratekit/detail/pacer/stated_limits.hpp>
#include <ratekit/detail/vocabulary/wide.hpp>

namespace ratekit::http::detail {

/// What is known of one of the server's limits, as a ceiling on the running total of calls or tokens started.
///
/// An answer has counted its own call and those answered before that began. Any other may still be to come. So each
/// answer proves a ceiling, in whatever order it arrives, and the highest holds until one shows that someone else is
/// spending too.
class RemoteQuota {
 public:
  RemoteQuota(const StatedLimit& stated, Nanos maxWait) : name_{stated.name}, unit_{stated.unit}, maxWait_{maxWait} {}

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  /// Whether all that was said of it has run out by `time`.
  [[nodiscard]] bool isOutdatedAt(Time time) const noexcept { return time >= resetAt_; }

  /// Counts what has come back by `now`. To be called before the totals change.
  void refill(const CallTotals& totals, Time now) noexcept {
    if (forecast_) ceiling_ = most(ceiling_, forecast_->ceilingAt(now));
    if (forecast_ && now >= forecast_->end) {
      forecast_.reset();
      heldBack_ = 0;
    }
    if (isWholeAtReset_ && now >= resetAt_) {
      ceiling_ = most(ceiling_, of(totals.answered) + *limit_);
      heldBack_ = 0;
      isWholeAtReset_ = false;
    }
  }

  /// When to look again for a call of that cost: `now` or earlier if it may go.
  [[nodiscard]] Time dueAt(Cost cost, const CallTotals& totals, Time now) const noexcept {
    // A call above the whole limit goes when the limit is whole, and the server decides.
    const Count room = least(of(cost) + reserve_, most(limit_.value_or(maxCount), 1));
    const Count needed = of(totals.started) + heldBack_ + room;
    if (of(cost) == 0 || needed <= ceiling_) return now;
    // Past the reset, one call goes to find out more.
    const bool mayProbe =
        !totals.hasCallsInFlight() || (refill_ == Refill::Some && totals.lastNumber == startedAtLastAnswer_);
    Time due = mayProbe ? resetAt_ : after(totals.lastStart, maxWait_);
    if (isWholeAtReset_) due = least(due, resetAt_);
    return forecast_ ? least(due, forecast_->timeOf(needed)) : due;
  }

  /// Takes in the answer to `call`, which the totals already count as answered.
  void learn(const StatedLimit& stated, const CallRecord& call, const CallTotals& totals, Time now) noexcept {
    const Count remaining = *stated.remaining;
    const bool overlaps = call.number <= startedAtLastAnswer_;
    const Time resetAt = after(now, least(stated.reset ? *stated.reset : adaptPause(stated, call), maxWait_));
    const bool isLate = call.number < newestCall_;
    const bool isContradicted = newestCall_ == 0 || remaining < ceiling_ - of(totals.started);
    // Little remained in an earlier window, which says nothing of this one. Resets are rounded to a second.
    const bool isOfEarlierWindow = overlaps && stated.reset && (resetAt == now || after(resetAt, oneSecond) < resetAt_);
    if (isOfEarlierWindow && (isLate || isContradicted)) return;

    const Count counted = of(call.answeredBefore + call.cost);
    if (isContradicted || stated.limit != limit_) {
      ceiling_ = counted + remaining;
      forecast_.reset();
      newestCall_ = totals.lastNumber;  // answers to the calls now in flight may be older than this news
    } else if (!isLate) {
      ceiling_ = most(ceiling_, counted + remaining);
      newestCall_ = call.number;
      // In a sliding window each call puts the reset off, but the earlier calls still expire when they did.
      if (isWholeAtReset_ && !forecast_) {
        forecast_ = {now, resetAt_, ceiling_, of(totals.answered - call.cost) + *limit_, false};
      }
    }
    heldBack_ = most(ceiling_ - of(totals.answered) - remaining, 0);
    startedAtLastAnswer_ = totals.lastNumber;
    resetAt_ = overlaps ? most(resetAt_, resetAt) : resetAt;
    limit_ = stated.limit;

    const bool isResetUsable = stated.reset && *stated.reset > 0 && *stated.reset <= maxWait_;
    refill_ = isResetUsable && limit_ ? refillOf(stated, now) : Refill::Some;
    if (refill_ != Refill::Steady || remaining + of(call.cost) >= *limit_) reserve_ = 0;
    isWholeAtReset_ = refill_ != Refill::Some;
    // Of a window's forecasts the first is kept: it ends soonest, and has lost the least to rounding.
    const bool keepsForecast = forecast_ && (isLate || (refill_ != Refill::Steady && forecast_->to > ceiling_));
    if (!isResetUsable || keepsForecast || (isLate && !isContradicted)) return;
    forecast_ = {now, resetAt, counted + remaining, counted + (isWholeAtReset_ ? *limit_ : remaining + 1),
                 refill_ == Refill::Steady};
  }

  /// The server refused a call, and this limit was spent. `retryAt` is the time that it named, if any.
  /// Returns when the limit next has room.
  Time noteRefusal(const CallRecord& call, std::optional<Time> retryAt, bool isNew, Time now) noexcept {
    if (std::exchange(isWary_, true) && refill_ == Refill::Steady)
      reserve_ = least(reserve_ + of(call.cost), *limit_ / 2);
    // The refusal may be another client's doing, so the pause must not grow far past what the server asks for.
    const Nanos asked = retryAt ? until(now, *retryAt) : pause_;
    if (isNew) pause_ = most(pause_, least(pause_ + asked, retryAt ? 4 * asked : 64 * oneSecond));
    if (refill_ == Refill::Steady) return forecast_ ? forecast_->timeOf(forecast_->from + 1) : resetAt_;
    refill_ = Refill::Some;
    isWholeAtReset_ = false;
    forecast_.reset();
    return resetAt_ = retryAt.value_or(resetAt_);
  }

 private:
  /// How one answer says that the ceiling will rise.
  struct Forecast {
    Time begin;
    Time end;
    Count from;
    Count to;
    bool isSteady;

    [[nodiscard]] Count ceilingAt(Time time) const noexcept {
      if (time >= end) return to;
      return isSteady ? from + divide(product(to - from, until(begin, time)), end - begin).whole : from;
    }

    [[nodiscard]] Time timeOf(Count ceiling) const noexcept {
      if (!isSteady || ceiling > to) return end;
      return after(begin, divideUp(product(most(ceiling - from, 0), end - begin), to - from));
    }
  };

  [[nodiscard]] Count of(Cost cost) const noexcept { return cost.in(unit_); }

  /// Headers that do not say which algorithm is behind them give a bucket away: its reset recedes as it is spent. A
  /// window's does that at most once, when the next one begins.
  Refill refillOf(const StatedLimit& stated, Time now) noexcept {
    if (stated.refill != Refill::Whole) return stated.refill;
    if (isWary_) return Refill::Some;
    const bool isOver = now >= lastReset_.at;
    if (recessions_ < 2 && (isOver || *stated.reset > after(lastReset_.span, oneSecond))) {
      recessions_ = isOver ? 0 : recessions_ + 1;
      lastReset_ = {*stated.reset, after(now, *stated.reset)};
    }
    return recessions_ < 2 ? Refill::Whole : Refill::Steady;
  }

  /// Where the server names no reset, a pause stands in. Refusals lengthen it, and it shortens when it lets the limit
  /// fill more than half way, since a full one wastes its refill.
  Nanos adaptPause(const StatedLimit& stated, const CallRecord& call) noexcept {
    const bool followsPause = call.startedAt >= resetAt_ && call.startedAt <= after(resetAt_, pause_);
    const bool hasPaused = followsPause && ceiling_ <= of(call.answeredBefore);
    if (hasPaused && stated.limit && 2 * *stated.remaining >= *stated.limit) pause_ = most(pause_ / 2, oneMillisecond);
    return pause_;
  }

  std::string name_;
  CostUnit unit_;
  Nanos maxWait_;
  std::optional<Count> limit_;
  Refill refill_ = Refill::Some;
  Count ceiling_ = 0;
  Count heldBack_ = 0;  // of the ceiling, so that calls in flight count against the latest answer too
  std::optional<Forecast> forecast_;
  Time resetAt_ = longAgo;  // the latest that was named
  bool isWholeAtReset_ = false;
  bool isWary_ = false;  // after a refusal, a reset is no longer trusted to bring back the whole limit
  Count reserve_ = 0;    // left in a bucket that refuses again and again, for whoever else takes from it
  struct {
    Nanos span = 0;
    Time at = longAgo;
  } lastReset_;
  int recessions_ = 0;  // how often in a row the reset has grown by more than its rounding
  Nanos pause_ = oneSecond;
  Count newestCall_ = 0;
  Count startedAtLastAnswer_ = 0;
};

}  // namespace ratekit::http::detail
