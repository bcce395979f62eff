#pragma once

#include <cstdint>
#include <utility>

#include <ratekit/detail/store/store.hpp>
#include <ratekit/detail/vocabulary/on_exit.hpp>
#include <ratekit/detail/wait/wait_request.hpp>

namespace ratekit::detail {

/// What a line does for those in it: who is served, woken or sent back. `W` is `Waiter`, which says what the words
/// mean. It is a parameter only because each of the two calls the other.
template <class W>
class LineRules {
 public:
  /// What lies ahead of an entry.
  struct Standing {
    Count reserved = 0;
    bool isQueued = false;
    bool isBehindBusy = false;  // someone ahead has been woken, and has yet to act
    bool isBehindEventLoop = false;
    Time nextEvent = forever;
  };

  /// After a change to the line's limit. This, like all else here, needs the line's lock.
  static void onChange(Line& line, Time now, Change change) {
    if (change != Change::Eased) {
      releaseDelayed(line, now);
      recall(line, now, change == Change::Blocked ? Recall::Blocked : Recall::Restarted);
    }
    // A request may no longer fit at all.
    for (QueueEntry* next = change == Change::Restarted ? line.waiting.front() : nullptr; next != nullptr;) {
      QueueEntry& entry = *std::exchange(next, next->behind);
      entry.mustLook = true;
      prompt(entry, now);
    }
    serve(line, now, now);
  }

  /// Lets those through whose time has come. `freedAt` is when room was freed, if it was.
  static void serve(Line& line, Time now, Time freedAt = forever) {
    if (releaseDelayed(line, now)) freedAt = least(freedAt, now);
    if (freedAt != forever) ++line.changes;
    for (QueueEntry* next = line.waiting.front(); next != nullptr;) {
      QueueEntry& head = *std::exchange(next, next->behind);
      if (!head.isBottleneck) continue;
      head.dueAt = least(head.dueAt, freedAt);
      if (head.dueAt > now && !head.hasTimedOut(now)) return;
      if (!prompt(head, now)) return;
      freedAt = most(freedAt == forever ? longAgo : freedAt, std::exchange(head.freedAt, forever));
    }
  }

  static void requeue(QueueEntry& entry, Time now) noexcept {
    entry.operation->booking = {};
    entry.line->move(entry, State::Waiting);
    entry.arrival = now;
    entry.holdsFrom = longAgo;
    entry.dueAt = forever;
    entry.isBottleneck = true;
    entry.mustLook = !waiterAt(entry).isServed();
  }

  static Standing standingOf(const QueueEntry& entry) noexcept {
    Standing standing;
    for (const QueueEntry* ahead = entry.line->waiting.front(); ahead != &entry; ahead = ahead->behind) {
      if (entry.now < ahead->holdsFrom) continue;
      const W& other = waiterAt(*ahead);
      standing.isBehindBusy = standing.isBehindBusy || other.isBusy(entry);
      standing.nextEvent = least(standing.nextEvent, ahead->wakesAt);
      standing.isQueued = ahead->isBottleneck;
      // Behind the head only an estimate is needed, and it spares a walk along the whole line.
      const std::uint64_t n = standing.isQueued ? entry.queuedBefore - ahead->queuedBefore : std::uint64_t(ahead->n);
      standing.reserved = least(standing.reserved + static_cast<Count>(least(n, maxCount)), maxCount);
      if (standing.isQueued) {
        standing.isBehindEventLoop = other.signal_.isOnEventLoop();
        break;
      }
    }
    if (standing.isBehindBusy) standing.nextEvent = entry.now;
    return standing;
  }

 private:
  using State = QueueEntry::State;

  enum class Recall : std::uint8_t { Blocked, Restarted, Missed };

  static W& waiterAt(const QueueEntry& entry) noexcept { return *entry.waiter; }

  /// Has a waiter look at its limits. True if it has left the waiting.
  static bool prompt(QueueEntry& entry, Time now) {
    W& waiter = waiterAt(entry);
    const Time alarm = waiter.alarm_.own;
    entry.now = waiter.isServed() ? now : entry.now;
    // If that throws, the waiter tries by itself, and the exception goes to the caller whose it is.
    const bool acted = waiter.isServed() && succeeds([&] { waiter.advance(); });
    if (!acted || (waiter.isWaiting() && waiter.alarm_.own != alarm)) waiter.signal_.raise();
    return entry.state != State::Waiting;
  }

  /// Ends the delays that are over, in order. True if some had to queue again.
  static bool releaseDelayed(Line& line, Time now) {
    for (QueueEntry* next = line.delayed.front(); next != nullptr && next->release <= now;) {
      QueueEntry& entry = *std::exchange(next, next->behind);
      if (entry.hasMissedTurn(now)) return recall(line, now, Recall::Missed);
      if (waiterAt(entry).isServed() && !waiterAt(entry).signal_.stopped())
        waiterAt(entry).leave(WaitResult::Status::Admitted);
    }
    return false;
  }

  /// Sends those whose delays no longer hold back to the front of the line. The newest goes first, so that each can
  /// give its place in the bucket back. Outside memory that would take a round trip, and the place stays taken.
  static bool recall(Line& line, Time now, Recall cause) {
    for (QueueEntry* next = line.delayed.back(); next != nullptr;) {
      QueueEntry& entry = *std::exchange(next, next->ahead);
      Operation& operation = *entry.operation;
      const bool isInMemory = operation.isInMemory();
      const bool stays = cause == Recall::Missed    ? !(isInMemory && entry.hasOwnDelay()) && !entry.hasMissedTurn(now)
                         : cause == Recall::Blocked ? !isInMemory || entry.release <= now
                                                    : !entry.hasOwnDelay() || entry.release <= now;
      if (stays) continue;
      if (isInMemory) {
        // A booking does not outlast the settings that it was made under, but all of it is still in the bucket.
        Operation back{operation.store, operation.key, operation.policy,
                       cause == Recall::Restarted ? Verb::Refund : Verb::Cancel, entry.n};
        back.booking = operation.booking;
        succeeds([&] { back.store->apply({&back, 1}); });
      }
      requeue(entry, now);
      if (!waiterAt(entry).isServed()) waiterAt(entry).signal_.raise();
    }
    return true;
  }
};

}  // namespace ratekit::detail
