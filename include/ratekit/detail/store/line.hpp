#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

#include <ratekit/detail/clock/clock_access.hpp>
#include <ratekit/detail/store/operation.hpp>

// Lock order, for the whole library: a fair queue; lines, by address; the state of limits, which for cells and shards
// is by address; a timeline; a signal. None of these is held during a round trip.

namespace ratekit::detail {

class Line;
class Waiter;

/// One waiter in the line of one limit. Times are by that limit's clock. The line's lock guards it.
struct QueueEntry {
  enum class State : std::uint8_t { Out, Waiting, Delayed };

  Operation* operation;
  std::shared_ptr<Line> line;
  ClockRef clock;
  Waiter* waiter = nullptr;
  State state = State::Out;
  WaitTerms terms{};
  Count wanted = 0;
  Time lastRead = 0;  // by the waiter itself, before it locks
  Time now = 0;
  Time arrival = 0;
  Time deadline = forever;
  Time wakesAt = forever;  // when the waiter next looks by itself
  Time freedAt = forever;  // when it stopped holding up those behind, until they have been told

  // While waiting.
  Count n = 0;                // the room that it holds
  Time holdsFrom = longAgo;   // from then on, those behind leave room for its n
  bool isBottleneck = false;  // this is the limit that the waiter waits for
  Time dueAt = forever;       // if so, when it should ask again
  bool isQueued = false;      // behind the head, when it last asked
  bool mustLook = false;      // something has changed, whichever limit it waits for
  std::uint64_t changesSeen = 0;

  // While sitting out a leaky bucket's delay.
  Time release = longAgo;     // when the waiter's longest delay ends
  Time ownRelease = longAgo;  // when that of this limit does, if it has one
  Nanos turnLength = 0;       // after the release, until it is the turn of the next in the bucket

  std::uint64_t sequence = 0;      // the order of arrival
  std::uint64_t queuedBefore = 0;  // the sum of n over all who came earlier; only differences matter
  QueueEntry* ahead = nullptr;
  QueueEntry* behind = nullptr;

  [[nodiscard]] bool hasTimedOut(Time at) const noexcept { return at >= deadline && deadline != forever; }
  [[nodiscard]] bool hasOwnDelay() const noexcept { return ownRelease != longAgo; }
  /// As when the process was paused. A simulated clock's jump is no pause.
  [[nodiscard]] bool hasMissedTurn(Time at) const noexcept {
    return hasOwnDelay() && clock.timeline() == nullptr && at >= after(release, turnLength);
  }
};

/// Entries in the order of their arrival.
class EntryList {
 public:
  [[nodiscard]] QueueEntry* front() const noexcept { return front_; }
  [[nodiscard]] QueueEntry* back() const noexcept { return back_; }

  void insert(QueueEntry& entry) noexcept {
    QueueEntry* ahead = front_ != nullptr && entry.sequence < front_->sequence ? nullptr : back_;
    while (ahead != nullptr && ahead->sequence > entry.sequence) ahead = ahead->ahead;
    entry.ahead = ahead;
    entry.behind = std::exchange(ahead != nullptr ? ahead->behind : front_, &entry);
    (entry.behind != nullptr ? entry.behind->ahead : back_) = &entry;
  }

  void erase(QueueEntry& entry) noexcept {
    (entry.ahead != nullptr ? entry.ahead->behind : front_) = entry.behind;
    (entry.behind != nullptr ? entry.behind->ahead : back_) = entry.ahead;
  }

 private:
  QueueEntry* front_ = nullptr;
  QueueEntry* back_ = nullptr;
};

/// Those who wait for one limit in this process. A store only keeps it; `LineRules` has the rules.
class Line {
 public:
  Line() = default;
  // Waiters stay with the limiter they called.
  Line(Line&& /*other*/) noexcept {}
  Line& operator=(Line&& /*other*/) noexcept { return *this; }
  ~Line() = default;

  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

  /// It takes the lock.
  [[nodiscard]] bool isEmpty() {
    const std::lock_guard lock{mutex_};
    return waiting.front() == nullptr && delayed.front() == nullptr;
  }

  /// A waiter joins all its lines under all their locks, so any two waiters have one order everywhere.
  void join(QueueEntry& entry) noexcept {
    entry.sequence = ++sequence_;
    entry.queuedBefore = std::exchange(queued_, queued_ + static_cast<std::uint64_t>(entry.n));
    move(entry, QueueEntry::State::Waiting);
  }

  void move(QueueEntry& entry, QueueEntry::State state) noexcept {
    if (entry.state != QueueEntry::State::Out)
      (entry.state == QueueEntry::State::Waiting ? waiting : delayed).erase(entry);
    entry.state = state;
    if (state != QueueEntry::State::Out) (state == QueueEntry::State::Waiting ? waiting : delayed).insert(entry);
  }

  EntryList waiting;
  EntryList delayed;
  std::uint64_t changes = 0;  // how often room was freed

 private:
  std::mutex mutex_;
  std::uint64_t sequence_ = 0;
  std::uint64_t queued_ = 0;
};

}  // namespace ratekit::detail
