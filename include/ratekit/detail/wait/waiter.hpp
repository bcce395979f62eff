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

  /// There is an entry for each operation, and they are sorted by the addresses of their lines.
  Waiter(std::span<Operation> operations, std::span<QueueEntry> entries, WaitRequest request, Signal& signal) noexcept
      : operations_{operations}, entries_{entries}, request_{request}, signal_{signal} {
    for (const Operation& operation : operations_) isInMemory_ = isInMemory_ && operation.isInMemory();
    for (QueueEntry& entry : entries_) entry.waiter = this;
  }

  /// For operations that are taken already: only sits out `delay`, at an entry in a line of its own. A stop gives them
  /// back.
  Waiter(std::span<Operation> operations, QueueEntry& entry, Nanos delay, Signal& signal)
      : Waiter{operations, {&entry, 1}, {}, signal} {
    hasJoined_ = true;
    isInMemory_ = false;  // their own lines are not locked, so giving back takes a whole transaction
    entry.release = after(entry.clock.now(), delay);
    entry.line->move(entry, QueueEntry::State::Delayed);
  }

  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;

  /// One that an exception cuts short, or that its executor abandons, leaves its lines.
  ~Waiter() {
    if (isDone_ || !hasJoined_) return;
    const std::lock_guard lock{*this};
    leave(WaitResult::Status::GaveUp);
    for (QueueEntry& entry : entries_) entry.now = entry.clock.now();
    for (QueueEntry& entry : entries_) Rules::serve(*entry.line, entry.now, entry.now);
  }

  Next step() {
    for (QueueEntry& entry : entries_) entry.lastRead = entry.clock.now();
    const std::lock_guard lock{*this};
    for (QueueEntry& entry : entries_) Rules::serve(*entry.line, entry.lastRead);
    for (QueueEntry& entry : entries_) entry.now = entry.lastRead;
    if (!hasJoined_) join();
    signal_.clear();
    advance();
    for (QueueEntry& entry : entries_) {
      if (entry.freedAt != forever) Rules::serve(*entry.line, entry.now, std::exchange(entry.freedAt, forever));
    }
    if (asking_ != Asking::Nothing) return {Next::Action::Apply};
    isDone_ = !isWaiting();
    return isDone_ ? Next{Next::Action::Nothing} : Next{Next::Action::Sleep, alarm_, &sleeper_->clock};
  }

  [[nodiscard]] std::span<Operation> operations() const noexcept { return operations_; }
  [[nodiscard]] const WaitResult& result() const noexcept { return result_; }

  /// To be called after a change to the line's limit, with no lock held.
  static void wake(Line& line, const ClockRef& clock, Change change) {
    const std::lock_guard lock{line};
    const QueueEntry* any = line.waiting.front() != nullptr ? line.waiting.front() : line.delayed.front();
    if (any != nullptr) any->waiter->onChange_(line, clock.now(), change);
  }

  void lock() {
    for (QueueEntry& entry : entries_) entry.line->lock();
  }
  void unlock() {
    for (QueueEntry& entry : entries_) entry.line->unlock();
  }

 private:
  using Rules = LineRules<Waiter>;
  friend Rules;

  using Status = WaitResult::Status;
  using State = QueueEntry::State;

  /// What the operations are out for. With limits outside memory, that spans two steps.
  enum class Asking : std::uint8_t { Nothing, ForRoom, WhetherBlocked, ToGiveBack };

  // From here on, the locks of all its lines are held.

  [[nodiscard]] bool isServed() const noexcept { return isInMemory_ && entries_.size() == 1; }
  [[nodiscard]] bool isWaiting() const noexcept { return result_.status == Status::Waiting; }

  /// Whether a timeout at `behind` should wait for this waiter to act. Real time does not stand still for a round trip.
  [[nodiscard]] bool isBusy(const QueueEntry& behind) const noexcept {
    if (isServed() || signal_.isOnEventLoop() || (!isInMemory_ && behind.clock.timeline() == nullptr)) return false;
    return asking_ != Asking::Nothing || signal_.raised();
  }

  template <class Predicate>
  [[nodiscard]] QueueEntry* findEntry(State state, Predicate wanted) const noexcept {
    for (QueueEntry& entry : entries_) {
      if (entry.state == state && wanted(entry)) return &entry;
    }
    return nullptr;
  }

  void join() noexcept {
    hasJoined_ = true;
    for (QueueEntry& entry : entries_) {
      entry.arrival = entry.now;
      entry.deadline = after(entry.now, request_.timeout);
      entry.wanted = entry.operation->n;
      entry.n = most(least(entry.wanted, maxCount), 0);
      entry.mustLook = true;
      entry.line->join(entry);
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
    if (findEntry(State::Waiting, [](const QueueEntry& /*any*/) { return true; }) == nullptr) return sitOutDelay();
    QueueEntry* bottleneck = findEntry(State::Waiting, [](const QueueEntry& entry) { return entry.isBottleneck; });
    const bool isDue = bottleneck != nullptr && bottleneck->dueAt <= least(bottleneck->now, bottleneck->deadline);
    if (isDue && bottleneck->dueAt != forever) return askForRoom(bottleneck);
    if (bottleneck == nullptr ||
        findEntry(State::Waiting, [](const QueueEntry& entry) { return entry.mustLook; }) != nullptr) {
      return askForRoom(nullptr);
    }

    const Rules::Standing standing = Rules::standingOf(*bottleneck);
    const auto hasTimedOut = [](const QueueEntry& entry) { return entry.hasTimedOut(entry.now); };
    if (findEntry(State::Waiting, hasTimedOut) != nullptr) {
      // Someone ahead may be about to make way as of a moment before the deadline. Look again until they have.
      if (!standing.isBehindBusy) return leave(Status::GaveUp);
      return setAlarm(*bottleneck, {bottleneck->now});
    }
    setAlarm(*bottleneck,
             {least(bottleneck->dueAt, bottleneck->deadline), standing.nextEvent, standing.isBehindEventLoop});
  }

  /// Asks as of the moment at which `due` said that there would be room, or without one as of now.
  void askForRoom(const QueueEntry* due) {
    const Nanos lateness = due != nullptr ? until(due->dueAt, due->now) : 0;
    const Nanos counted = due != nullptr && due->clock.timeline() == nullptr ? least(lateness, mostLateness) : lateness;
    bool isQueued = false;
    for (QueueEntry& entry : entries_) {
      const bool waits = entry.state == State::Waiting;
      const Rules::Standing standing = waits && entry.n > 0 ? Rules::standingOf(entry) : Rules::Standing{};
      WaitTerms& terms = entry.terms;
      terms.now = entry.now;
      terms.asOf = least(most(before(entry.now, counted), entry.arrival), entry.now);
      terms.wasDue = terms.asOf > entry.arrival;
      terms.deadline = after(entry.deadline, lateness - counted);  // waking late is not the waiter's fault
      terms.reserved = standing.reserved;
      terms.upToLimit = request_.upToLimit;
      entry.operation->terms = &terms;
      entry.operation->n = waits ? entry.wanted : 0;
      entry.isQueued = standing.isQueued;
      entry.mustLook = false;
      entry.changesSeen = entry.line->changes;
      isQueued = isQueued || standing.isQueued;
    }
    // One who is queued only finds out whether the request is bad, and which of its limits is the slowest.
    ask(Asking::ForRoom, !isQueued ? Verb::Take : entries_.size() > 1 ? Verb::Peek : Verb::PeekCached);
  }

  void ask(Asking question, Verb verb) noexcept {
    asking_ = question;
    for (Operation& operation : operations_) operation.verb = verb;
    lastAskWasTake_ = verb == Verb::Take;
  }

  void absorbAnswer() {
    QueueEntry* slowest = nullptr;
    const auto waitOf = [](const QueueEntry& entry) { return entry.operation->result.decision.retryAfter.count(); };
    for (QueueEntry& entry : entries_) {
      if (entry.state != State::Waiting || entry.operation->n != entry.wanted) continue;
      const Result& answer = entry.operation->result;
      const bool isRefused = !answer.decision.allowed;
      result_.n = answer.amount;
      if (isRefused && (answer.decision.reason == Reason::Invalid || answer.decision.reason == Reason::TooLarge)) {
        result_.refusal = answer.decision;
        return leave(Status::Impossible);
      }
      if (isRefused && answer.source == Result::Source::Unanswered && request_.givesUpOnOutage)
        return leave(Status::GaveUp);
      entry.n = least(answer.amount, maxCount);
      if ((isRefused || entry.isQueued) && (slowest == nullptr || waitOf(entry) > waitOf(*slowest))) slowest = &entry;
    }
    if (slowest == nullptr) return lastAskWasTake_ ? startDelay() : void();

    const Nanos wait = until(slowest->now, after(slowest->terms.asOf, waitOf(*slowest)));
    for (QueueEntry& entry : entries_) {
      if (entry.state != State::Waiting) continue;
      const bool holds = &entry == slowest || entry.terms.recovery >= wait;
      const bool heldUp = entry.now >= entry.holdsFrom && !Rules::standingOf(entry).isQueued;
      if (heldUp && (!holds || (entry.isBottleneck && &entry != slowest))) entry.freedAt = entry.now;
      entry.holdsFrom = holds ? longAgo : after(entry.now, wait == forever ? forever : wait - entry.terms.recovery);
      entry.isBottleneck = &entry == slowest;
    }
    slowest->dueAt = slowest->isQueued ? forever : slowest->terms.dueAt;
    if (slowest->changesSeen != slowest->line->changes) slowest->dueAt = least(slowest->dueAt, slowest->now);
  }

  /// All is taken. The waiter stays in its lines until the longest delay is over, so that they can recall it.
  void startDelay() {
    Nanos longest = 0;
    for (QueueEntry& entry : entries_) {
      if (entry.state == State::Waiting && entry.operation->n == entry.wanted) {
        const Decision& decision = entry.operation->result.decision;
        if (entry.n > 0) entry.freedAt = least(entry.terms.asOf, entry.now);
        entry.ownRelease = entry.terms.release > entry.now && entry.n > 0 ? entry.terms.release : longAgo;
        entry.turnLength = most((decision.resetAfter - decision.delay).count(), mostLateness);
        mustAskWhetherBlocked_ = mustAskWhetherBlocked_ || (entry.hasOwnDelay() && !entry.operation->isInMemory());
        entry.line->move(entry, State::Delayed);
      }
      if (entry.state == State::Delayed) longest = most(longest, until(entry.now, entry.ownRelease));
    }
    for (QueueEntry& entry : entries_) entry.release = after(entry.now, longest);
    if (longest == 0 && entries_.size() == 1) leave(Status::Admitted);
  }

  void sitOutDelay() {
    if (QueueEntry* delayed =
            findEntry(State::Delayed, [](const QueueEntry& entry) { return entry.release > entry.now; })) {
      return setAlarm(*delayed, {delayed->release});
    }
    if (!std::exchange(mustAskWhetherBlocked_, false)) return leave(Status::Admitted);
    // A block that another process has set wakes nobody here.
    for (QueueEntry& entry : entries_) {
      entry.operation->n = 0;
      entry.operation->terms = nullptr;
    }
    ask(Asking::WhetherBlocked, Verb::Peek);
  }

  void absorbBlocks() noexcept {
    for (QueueEntry& entry : entries_) {
      if (entry.state == State::Delayed && entry.hasOwnDelay() && entry.operation->result.isBlocked)
        Rules::requeue(entry, entry.now);
    }
  }

  void askToGiveBack() noexcept {
    bool hasTaken = false;
    for (Operation& operation : operations_) {
      hasTaken = hasTaken || operation.booking.n > 0;
      operation.terms = nullptr;
    }
    if (!hasTaken) return;
    for (QueueEntry& entry : entries_) entry.freedAt = entry.now;
    ask(Asking::ToGiveBack, Verb::Cancel);
  }

  void setAlarm(QueueEntry& by, Alarm alarm) noexcept {
    sleeper_ = &by;
    alarm_ = alarm;
    for (QueueEntry& entry : entries_) {
      entry.wakesAt = &entry == &by ? alarm.earliest() : after(entry.now, until(by.now, alarm.earliest()));
    }
  }

  void leave(Status status) {
    if (!isWaiting()) return;
    result_.status = status;
    for (QueueEntry& entry : entries_) {
      // Who was held up must not count as admitted while this waiter still stood in the way.
      if (entry.state == State::Waiting && !Rules::standingOf(entry).isQueued)
        entry.freedAt = least(entry.now, entry.deadline);
      entry.line->move(entry, State::Out);
    }
    signal_.dismissed();
  }

  // `wake` goes through this pointer, so that a program which never waits does not compile the rules.
  void (*onChange_)(Line&, Time, Change) = &Rules::onChange;
  std::span<Operation> operations_;
  std::span<QueueEntry> entries_;
  WaitRequest request_;
  Signal& signal_;
  WaitResult result_;
  Alarm alarm_{forever};
  const QueueEntry* sleeper_ = nullptr;  // whose clock the alarm is by
  Asking asking_ = Asking::Nothing;
  bool lastAskWasTake_ = false;  // the last question was a take
  bool isInMemory_ = true;
  bool hasJoined_ = false;
  bool mustAskWhetherBlocked_ = false;
  bool isDone_ = false;
};

}  // namespace ratekit::detail
