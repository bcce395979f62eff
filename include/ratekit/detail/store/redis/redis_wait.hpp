#pragma once

#include <optional>

#include <ratekit/detail/store/redis/limit.hpp>
#include <ratekit/detail/wait/guest.hpp>
#include <ratekit/detail/wait/waiter.hpp>

namespace ratekit::redis::detail {

/// One wait on a limit in Redis, in steps like `Wait`. This process's waiters form a line, and only the first asks.
class RedisWait {
 public:
  RedisWait(Limit limit, WaitRequest request, Signal& signal)
      : limit_{limit},
        signal_{signal},
        canSayNo_{request.canSayNo},
        result_{.n = request.upTo ? least(request.n, limit.policy.capacity()) : request.n,
                .limit = limit.policy.capacity()},
        arrival_{limit.store.now()},
        guest_{limit.line(), signal, Place::nextTicket(), arrival_, request.timeout} {}

  std::optional<Alarm> step() {
    const Time now = arrival_ != longAgo ? std::exchange(arrival_, longAgo) : limit_.store.now();
    signal_.clear();
    if (result_.admitted()) return sitOutDelay(now);
    if (!limit_.isValid()) result_.reason = Reason::Invalid;
    if (!limit_.isValid() || result_.n < 0 || result_.n > result_.limit) return finish(Turn::Status::Impossible, now);
    if (signal_.stopped()) return finish(Turn::Status::GaveUp, now);
    if (result_.n == 0) return finish(Turn::Status::Admitted, now);

    Time next = forever;
    if (guest_.isFirst(now)) {
      const Attempt attempt = ask(now);
      // Counted from the reply, since the script ran before that.
      next = after(limit_.store.now(), attempt.wait);
      if (attempt.status != Turn::Status::Waiting) finish(attempt.status, now);
      if (attempt.status == Turn::Status::Admitted && attempt.wait > 0) return Alarm{release_ = next};
      if (attempt.status != Turn::Status::Waiting) return std::nullopt;
    }
    if (guest_.hasTimedOut(now) && next > now) return finish(Turn::Status::GaveUp, now);
    const Alarm alarm = guest_.alarm(next);
    guest_.announce(longAgo, alarm.earliest(), now);
    return alarm;
  }

  void sleep(Alarm alarm, ThreadSignal& signal) const { ClockAccess::sleep(limit_.store.clock, alarm, signal); }
  [[nodiscard]] const WaitResult& result() const noexcept { return result_; }

 private:
  struct Attempt {
    Turn::Status status;
    Nanos wait = 0;  // until the next attempt, or the end of the delay
  };

  Attempt ask(Time now) {
    const bool isTimed = guest_.timeLimit() != forever;
    const auto left = isTimed ? std::optional{floorMicros(guest_.timeLimit()) - floorMicros(now)} : std::nullopt;
    std::optional<Report> report = limit_.run({"decide", result_.n, left, std::exchange(due_, std::nullopt)});
    if (!report) return askWithoutStore(now);

    const Decision decision = limit_.decisionOf(*report, result_.n);
    if (report->taken > 0) {
      restsAt_ = ceilMicros(after(report->at, decision.resetAfter.count()));
      const Time admittedAt = least(report->state.time, report->clock);
      return {Turn::Status::Admitted, until(report->clock, after(admittedAt, decision.delay.count()))};
    }
    Nanos wait = forever;
    if (!decision.allowed && decision.retryAfter != never) {
      due_ = ceilMicros(after(report->at, decision.retryAfter.count()));
      wait = until(report->clock, fromMicros(*due_));
    }
    if (isTimed && now >= guest_.timeLimit() && wait > 0) return {Turn::Status::GaveUp};
    // A refund or reset in another process wakes nobody here, so we look again every second.
    return {Turn::Status::Waiting, limit_.store.usesServerTime ? least(wait, 1'000'000'000) : wait};
  }

  Attempt askWithoutStore(Time now) {
    const Decision foreseen = limit_.answerWithoutStore(result_.n, false);
    const bool inTime = after(now, foreseen.delay.count()) <= guest_.timeLimit() || foreseen.delay.count() == 0;
    const Decision decision = foreseen.allowed && inTime ? limit_.answerWithoutStore(result_.n, true) : foreseen;
    if (decision.allowed && inTime) return {Turn::Status::Admitted, decision.delay.count()};
    if (limit_.onFailure() == OnFailure::Closed && canSayNo_) return {Turn::Status::GaveUp};
    return {Turn::Status::Waiting,
            decision.allowed ? 1'000'000'000 : least(decision.retryAfter.count(), 1'000'000'000)};
  }

  std::optional<Alarm> sitOutDelay(Time now) {
    if (now >= release_) return std::nullopt;
    if (!signal_.stopped()) return Alarm{release_};
    if (restsAt_) limit_.change({"cancel", result_.n, restsAt_}, [](auto& /*local*/) {});
    limit_.wake();
    result_.status = Turn::Status::GaveUp;
    return std::nullopt;
  }

  std::nullopt_t finish(Turn::Status status, Time now) {
    result_.status = status;
    guest_.leave(now, result_.admitted());
    return std::nullopt;
  }

  Limit limit_;
  Signal& signal_;
  bool canSayNo_;
  WaitResult result_;
  Time arrival_;  // stands for the present in the first step
  Guest guest_;
  std::optional<Micros> due_;      // by the store's clock
  std::optional<Micros> restsAt_;  // likewise
  Time release_ = longAgo;
};

}  // namespace ratekit::redis::detail
