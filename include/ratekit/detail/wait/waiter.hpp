#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <utility>

#include <ratekit/detail/store/store.hpp>
#include <ratekit/detail/vocabulary/on_exit.hpp>
#include <ratekit/detail/wait/line_rules.hpp>
#include <ratekit/detail/wait/wait_request.hpp>

namespace ratekit::detail {

/// One wait, for one limit or several, in any store, as steps that never block. A thread or an executor drives it.
///
/// It stands in the line of each limit, and is admitted once each has room for it *and* for those ahead who hold room
/// there. A waiter holds only its own n, and only from when others could still delay it there. So a large request is
/// not starved, and a user who must wait an hour does not stall a shared limit.
///
/// The limit that keeps it longest is its bottleneck. The first in a line whose bottleneck that is, is the line's head.
/// Only heads have timers and hear of changes; those behind are queued, and sleep until they are the head.
///
/// A waiter for one limit in memory is *served*: whichever thread comes by takes its turn for it, so the outcome does
/// not depend on the order in which threads wake. Any other is woken to take its own.
class Waiter {
 public:
  /// What the driver must do before the next step.
  struct Next {
    enum class Action : std::uint8_t { Sleep, Apply, Nothing };  // `Apply` the operations, in a transaction

    Action action;
    Alarm alarm{forever};
    const ClockRef* clock = nullptr;  // of the alarm
  };

  /// There is a place for each operation, and they are sorted by the addresses of their lines.
  Waiter(std::span<Operation> operations, std::span<Place> places, WaitRequest request, Signal& signal) noexcept
      : operations_{operations}, places_{places}, request_{request}, signal_{signal} {
    for (const Operation& operation : operations_) isInMemory_ = isInMemory_ && operation.isInMemory();
    for (Place& place : places_) place.waiter = this;
  }

  /// For operations that are taken already: only sits out `delay`, at a place in a line of its own. A stop gives them
  /// back.
  Waiter(std::span<Operation> operations, Place& place, Nanos delay, Signal& signal)
      : Waiter{operations, {&place, 1}, {}, signal} {
    hasJoined_ = true;
    isInMemory_ = false;  // their own lines are not locked, so giving back takes a whole transaction
    place.release = after(place.clock.now(), delay);
    place.line->move(place, Place::State::Delayed);
  }

  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;

  /// One that an exception cuts short, or that its executor abandons, leaves its lines.
  ~Waiter() {
    if (isDone_ || !hasJoined_) return;
    const std::lock_guard lock{*this};
    leave(WaitResult::Status::GaveUp);
    for (Place& place : places_) place.now = place.clock.now();
    for (Place& place : places_) Rules::serve(*place.line, place.now, place.now);
  }

  Next step() {
    for (Place& place : places_) place.lastRead = place.clock.now();
    const std::lock_guard lock{*this};
    for (Place& place : places_) Rules::serve(*place.line, place.lastRead);
    for (Place& place : places_) place.now = place.lastRead;
    if (!hasJoined_) join();
    signal_.clear();
    advance();
    for (Place& place : places_) {
      if (place.freedAt != forever) Rules::serve(*place.line, place.now, std::exchange(place.freedAt, forever));
    }
    if (asking_ != Asking::Nothing) return {Next::Action::Apply};
    isDone_ = !isWaiting();
    return isDone_ ? Next{Next::Action::Nothing} : Next{Next::Action::Sleep, alarm_, &sleeper_->clock};
  }

  [[nodiscard]] std::span<Operation> operations() const noexcept { return operations_; }
  [[nodiscard]] const WaitResult& result() const noexcept { return result_; }

  /// To be called after a change to the line's limit, with no lock held.
  static void wake(Line& line, const ClockRef& clock, Change change) { Rules::wake(line, clock, change); }

  void lock() {
    for (Place& place : places_) place.line->lock();
  }
  void unlock() {
    for (Place& place : places_) place.line->unlock();
  }

 private:
  using Rules = LineRules<Waiter>;
  friend Rules;

  using Status = WaitResult::Status;
  using State = Place::State;

  /// What the operations are out for. With limits outside memory, that spans two steps.
  enum class Asking : std::uint8_t { Nothing, ForRoom, WhetherBlocked, ToGiveBack };

  // From here on, the locks of all its lines are held.

  [[nodiscard]] bool isServed() const noexcept { return isInMemory_ && places_.size() == 1; }
  [[nodiscard]] bool isWaiting() const noexcept { return result_.status == Status::Waiting; }

  /// Whether a timeout at `behind` should wait for this waiter to act. Real time does not stand still for a round trip.
  [[nodiscard]] bool isBusy(const Place& behind) const noexcept {
    if (isServed() || signal_.isOnEventLoop() || (!isInMemory_ && behind.clock.timeline() == nullptr)) return false;
    return asking_ != Asking::Nothing || signal_.raised();
  }

  template <class Predicate>
  [[nodiscard]] Place* findPlace(State state, Predicate wanted) const noexcept {
    for (Place& place : places_) {
      if (place.state == state && wanted(place)) return &place;
    }
    return nullptr;
  }

  void join() noexcept {
    hasJoined_ = true;
    for (Place& place : places_) {
      place.arrival = place.now;
      place.deadline = after(place.now, request_.timeout);
      place.wanted = place.operation->n;
      place.n = most(least(place.wanted, maxCount), 0);
      place.mustLook = true;
      place.line->join(place);
    }
  }

  void advance() {
    OnExit abandonQuestion{[this] { asking_ = Asking::Nothing; }};
    while (true) {
      const Asking answered = std::exchange(asking_, Asking::Nothing);
      if (answered == Asking::ForRoom) absorbAnswer();
      if (answered == Asking::WhetherBlocked) absorbBlocks();
      if (answered == Asking::ToGiveBack) return;
      if (isWaiting()) chooseQuestion();
      if (asking_ == Asking::Nothing && result_.status != Status::Admitted && !isWaiting()) askToGiveBack();
      if (asking_ == Asking::Nothing || !isInMemory_) return abandonQuestion.dismiss();
      for (Operation& operation : operations_) operation.result = {};
      operations_.front().store->apply(operations_);
    }
  }

  /// Either sets the operations up for a question, or sets the alarm, or ends the wait.
  void chooseQuestion() {
    if (signal_.stopped()) return leave(Status::GaveUp);
    if (findPlace(State::Waiting, [](const Place& /*any*/) { return true; }) == nullptr) return sitOutDelay();
    Place* bottleneck = findPlace(State::Waiting, [](const Place& place) { return place.isBottleneck; });
    const bool isDue = bottleneck != nullptr && bottleneck->dueAt <= least(bottleneck->now, bottleneck->deadline);
    if (isDue && bottleneck->dueAt != forever) return askForRoom(bottleneck);
    if (bottleneck == nullptr ||
        findPlace(State::Waiting, [](const Place& place) { return place.mustLook; }) != nullptr) {
      return askForRoom(nullptr);
    }

    const Rules::Standing standing = Rules::standingOf(*bottleneck);
    const auto hasTimedOut = [](const Place& place) { return place.hasTimedOut(place.now); };
    if (findPlace(State::Waiting, hasTimedOut) != nullptr) {
      // Someone ahead may be about to make way as of a moment before the deadline. Look again until they have.
      if (!standing.isBehindBusy) return leave(Status::GaveUp);
      return setAlarm(*bottleneck, {bottleneck->now});
    }
    setAlarm(*bottleneck,
             {least(bottleneck->dueAt, bottleneck->deadline), standing.nextEvent, standing.isBehindEventLoop});
  }

  /// Asks as of the moment at which `due` said that there would be room, or without one as of now.
  void askForRoom(const Place* due) {
    const Nanos lateness = due != nullptr ? until(due->dueAt, due->now) : 0;
    const Nanos counted = due != nullptr && due->clock.timeline() == nullptr ? least(lateness, mostLateness) : lateness;
    bool isQueued = false;
    for (Place& place : places_) {
      const bool waits = place.state == State::Waiting;
      const Rules::Standing standing = waits && place.n > 0 ? Rules::standingOf(place) : Rules::Standing{};
      WaitTerms& terms = place.terms;
      terms.now = place.now;
      terms.asOf = least(most(before(place.now, counted), place.arrival), place.now);
      terms.wasDue = terms.asOf > place.arrival;
      terms.deadline = after(place.deadline, lateness - counted);  // waking late is not the waiter's fault
      terms.reserved = standing.reserved;
      terms.upToLimit = request_.upToLimit;
      place.operation->terms = &terms;
      place.operation->n = waits ? place.wanted : 0;
      place.isQueued = standing.isQueued;
      place.mustLook = false;
      place.changesSeen = place.line->changes;
      isQueued = isQueued || standing.isQueued;
    }
    // One who is queued only finds out whether the request is bad, and which of its limits is the slowest.
    ask(Asking::ForRoom, !isQueued ? Verb::Take : places_.size() > 1 ? Verb::Peek : Verb::Guess);
  }

  void ask(Asking question, Verb verb) noexcept {
    asking_ = question;
    for (Operation& operation : operations_) operation.verb = verb;
    tookPart_ = verb == Verb::Take;
  }

  void absorbAnswer() {
    Place* slowest = nullptr;
    const auto waitOf = [](const Place& place) { return place.operation->result.decision.retryAfter.count(); };
    for (Place& place : places_) {
      if (place.state != State::Waiting || place.operation->n != place.wanted) continue;
      const Result& answer = place.operation->result;
      const bool isRefused = !answer.decision.allowed;
      result_.n = answer.amount;
      if (isRefused && (answer.decision.reason == Reason::Invalid || answer.decision.reason == Reason::TooLarge)) {
        result_.refusal = answer.decision;
        return leave(Status::Impossible);
      }
      if (isRefused && answer.source == Result::Source::Nobody && request_.canSayNo) return leave(Status::GaveUp);
      place.n = least(answer.amount, maxCount);
      if ((isRefused || place.isQueued) && (slowest == nullptr || waitOf(place) > waitOf(*slowest))) slowest = &place;
    }
    if (slowest == nullptr) return tookPart_ ? startDelay() : void();

    const Nanos wait = until(slowest->now, after(slowest->terms.asOf, waitOf(*slowest)));
    for (Place& place : places_) {
      if (place.state != State::Waiting) continue;
      const bool holds = &place == slowest || place.terms.recovery >= wait;
      const bool heldUp = place.now >= place.holdsFrom && !Rules::standingOf(place).isQueued;
      if (heldUp && (!holds || (place.isBottleneck && &place != slowest))) place.freedAt = place.now;
      place.holdsFrom = holds ? longAgo : after(place.now, wait == forever ? forever : wait - place.terms.recovery);
      place.isBottleneck = &place == slowest;
    }
    slowest->dueAt = slowest->isQueued ? forever : slowest->terms.dueAt;
    if (slowest->changesSeen != slowest->line->changes) slowest->dueAt = least(slowest->dueAt, slowest->now);
  }

  /// All is taken. The waiter stays in its lines until the longest delay is over, so that they can recall it.
  void startDelay() {
    Nanos longest = 0;
    for (Place& place : places_) {
      if (place.state == State::Waiting && place.operation->n == place.wanted) {
        const Decision& decision = place.operation->result.decision;
        if (place.n > 0) place.freedAt = least(place.terms.asOf, place.now);
        place.ownRelease = place.terms.release > place.now && place.n > 0 ? place.terms.release : longAgo;
        place.turnLength = most((decision.resetAfter - decision.delay).count(), mostLateness);
        mustAskWhetherBlocked_ = mustAskWhetherBlocked_ || (place.hasOwnDelay() && !place.operation->isInMemory());
        place.line->move(place, State::Delayed);
      }
      if (place.state == State::Delayed) longest = most(longest, until(place.now, place.ownRelease));
    }
    for (Place& place : places_) place.release = after(place.now, longest);
    if (longest == 0 && places_.size() == 1) leave(Status::Admitted);
  }

  void sitOutDelay() {
    if (Place* delayed = findPlace(State::Delayed, [](const Place& place) { return place.release > place.now; })) {
      return setAlarm(*delayed, {delayed->release});
    }
    if (!std::exchange(mustAskWhetherBlocked_, false)) return leave(Status::Admitted);
    // A block that another process has set wakes nobody here.
    for (Place& place : places_) {
      place.operation->n = 0;
      place.operation->terms = nullptr;
    }
    ask(Asking::WhetherBlocked, Verb::Peek);
  }

  void absorbBlocks() noexcept {
    for (Place& place : places_) {
      if (place.state == State::Delayed && place.hasOwnDelay() && place.operation->result.isBlocked)
        Rules::requeue(place, place.now);
    }
  }

  void askToGiveBack() noexcept {
    bool hasTaken = false;
    for (Operation& operation : operations_) {
      hasTaken = hasTaken || operation.booking.n > 0;
      operation.terms = nullptr;
    }
    if (!hasTaken) return;
    for (Place& place : places_) place.freedAt = place.now;
    ask(Asking::ToGiveBack, Verb::Cancel);
  }

  void setAlarm(Place& by, Alarm alarm) noexcept {
    sleeper_ = &by;
    alarm_ = alarm;
    for (Place& place : places_) {
      place.wakesAt = &place == &by ? alarm.earliest() : after(place.now, until(by.now, alarm.earliest()));
    }
  }

  void leave(Status status) {
    if (!isWaiting()) return;
    result_.status = status;
    for (Place& place : places_) {
      // Who was held up must not count as admitted while this waiter still stood in the way.
      if (place.state == State::Waiting && !Rules::standingOf(place).isQueued)
        place.freedAt = least(place.now, place.deadline);
      place.line->move(place, State::Out);
    }
    signal_.dismissed();
  }

  std::span<Operation> operations_;
  std::span<Place> places_;
  WaitRequest request_;
  Signal& signal_;
  WaitResult result_;
  Alarm alarm_{forever};
  const Place* sleeper_ = nullptr;  // whose clock the alarm is by
  Asking asking_ = Asking::Nothing;
  bool tookPart_ = false;  // the last question was a take
  bool isInMemory_ = true;
  bool hasJoined_ = false;
  bool mustAskWhetherBlocked_ = false;
  bool isDone_ = false;
};

}  // namespace ratekit::detail
