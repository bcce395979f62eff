#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include <ratekit/clock/any_clock.hpp>
#include <ratekit/detail/keyed/hasher.hpp>
#include <ratekit/detail/permits/permit_wait.hpp>

namespace ratekit::detail {

/// A semaphore for each key, under one total. Thread-safe.
///
/// One line would let a key at its own limit stall the rest, and a line for each key would lose the order between keys.
/// So turns are decided here, and each waiter has a line to itself, on which it is woken once it has its places.
/// A waiter is *ready* when it is the first of its key and that key has room. The total goes to those in order.
template <KeyLike Key>
class KeyedSemaphore final : public PermitSource, public std::enable_shared_from_this<KeyedSemaphore<Key>> {
  using View = KeyView<Key>;
  using Lock = std::unique_lock<std::mutex>;

 public:
  class Wait;

  KeyedSemaphore(Count limit, Count total, Count maxQueue, const AnyClock& clock)
      : limit_{checkedCount("limit", limit)},
        total_{checkedBound("total", total)},
        maxQueue_{checkedBound("maxQueue", maxQueue)},
        clock_{clock} {}

  Permit tryAcquire(View key, Count n) {
    if (!isValidKey<Key>(key)) return PermitAccess::refused(Reason::Invalid);
    const Lock lock{mutex_};
    const auto found = keys_.find(key);
    const Usage idle;
    const Usage& usage = found != keys_.end() ? found->second : idle;
    if (n <= 0 || !ready_.empty() || !usage.queue.empty() || !hasRoom(usage, n) || n > total_ - inFlight_) {
      return refusal(usage, n);
    }
    return take(found != keys_.end() ? *found : open(key), n);
  }

  void release(const Grant& grant, PermitOutcome /*outcome*/) noexcept override {
    std::shared_ptr<KeyedSemaphore> alive;  // outlives the lock
    Lock lock{mutex_};
    Entry& entry = *static_cast<Entry*>(grant.entry);
    entry.second.inFlight -= grant.n;
    if (!ready_.empty() || !heldBack_.empty()) alive = self_;  // serving lets go of the lock
    if ((inFlight_ -= grant.n) == 0) alive = std::exchange(self_, nullptr);
    review(entry);
    serve(lock);
  }

  [[nodiscard]] static bool isWorthWaiting(Reason refusal) noexcept { return refusal == Reason::Limited; }

  [[nodiscard]] Count inFlight() const {
    const Lock lock{mutex_};
    return inFlight_;
  }
  [[nodiscard]] Count inFlight(View key) const {
    const Lock lock{mutex_};
    const auto found = keys_.find(key);
    return found != keys_.end() ? found->second.inFlight : 0;
  }
  [[nodiscard]] Count limit() const {
    const Lock lock{mutex_};
    return limit_;
  }
  [[nodiscard]] Count limit(View key) const {
    const Lock lock{mutex_};
    const auto found = keys_.find(key);
    return found != keys_.end() ? limitOf(found->second) : limit_;
  }
  [[nodiscard]] std::size_t size() const {
    const Lock lock{mutex_};
    return keys_.size();
  }

  void setLimit(Count wanted) {
    checkedCount("limit", wanted);
    Lock lock{mutex_};
    limit_ = wanted;
    reviewWaiters(lock);
  }

  /// Without a limit, the key follows the common one again.
  void setLimit(View key, std::optional<Count> wanted) {
    if (!isValidKey<Key>(key)) return wanted ? fail("setLimit was given a key of over 1024 bytes") : void();
    checkedCount("limit", wanted.value_or(0));
    Lock lock{mutex_};
    Entry& entry = open(key);
    entry.second.ownLimit = wanted;
    review(entry);
    reviewWaiters(lock);
  }

 private:
  struct Usage {
    Count inFlight = 0;
    Count queued = 0;
    std::optional<Count> ownLimit;
    std::list<Wait*> queue;
  };

  using Stored = OwnedKey<Key>;
  using Entry = std::pair<const Stored, Usage>;
  using Waits = std::map<std::uint64_t, Wait*>;  // by arrival

  [[nodiscard]] Count limitOf(const Usage& usage) const noexcept { return usage.ownLimit.value_or(limit_); }
  [[nodiscard]] bool hasRoom(const Usage& usage, Count n) const noexcept {
    return n <= limitOf(usage) - usage.inFlight;
  }

  Permit refusal(const Usage& usage, Count n) const noexcept {
    return total_ > 0 && n > total_ ? PermitAccess::refused(Reason::TooLarge)
                                    : PermitAccess::notTaken(n, limitOf(usage));
  }

  Entry& open(View key) { return *keys_.try_emplace(Stored(key)).first; }

  Permit take(Entry& entry, Count n) {
    if (inFlight_ == 0) self_ = this->shared_from_this();
    inFlight_ += n;
    entry.second.inFlight += n;
    return PermitAccess::granted(*this, {n, &entry});
  }

  /// After a change to a key: finds out whether its first waiter is ready, or forgets the key if it is idle.
  void review(Entry& entry) noexcept {
    const Usage& usage = entry.second;
    if (!usage.queue.empty()) {
      Wait& first = *usage.queue.front();
      const bool isReady = hasRoom(usage, first.n_);
      // Moving a node allocates nothing, so a release cannot fail.
      (isReady ? ready_ : heldBack_).insert((isReady ? heldBack_ : ready_).extract(first.sequence_));
    } else if (usage.inFlight == 0 && !usage.ownLimit) {
      keys_.erase(keys_.find(entry.first));
      if (keys_.bucket_count() > 64 + 8 * keys_.size()) succeeds([this] { keys_.rehash(2 * keys_.size()); });
    }
  }

  void dequeue(Wait& wait) noexcept {
    Entry& entry = *std::exchange(wait.entry_, nullptr);
    ready_.erase(wait.sequence_);
    heldBack_.erase(wait.sequence_);
    entry.second.queue.erase(wait.position_);
    entry.second.queued -= wait.n_;
    review(entry);
  }

  /// Ends a wait, and wakes its waiter. The lock is let go meanwhile, since a line's comes first.
  void answer(Wait& wait, Permit permit, Lock& lock) {
    wait.answer_ = std::move(permit);
    dequeue(wait);
    const std::shared_ptr<Line> line = wait.line();
    lock.unlock();
    Waiter::wake(*line, ClockRef{clock_}, Change::Eased);
    lock.lock();
  }

  void serve(Lock& lock) {
    while (!ready_.empty() && ready_.begin()->second->n_ <= total_ - inFlight_) {
      Wait& first = *ready_.begin()->second;
      answer(first, take(*first.entry_, first.n_), lock);
    }
  }

  /// After a change of limit, which some requests may no longer fit at all.
  void reviewWaiters(Lock& lock) {
    std::vector<std::pair<std::uint64_t, Wait*>> waits{ready_.begin(), ready_.end()};
    waits.insert(waits.end(), heldBack_.begin(), heldBack_.end());
    for (const auto& each : waits) review(*each.second->entry_);
    for (const auto& [sequence, wait] : waits) {
      if (!heldBack_.contains(sequence)) continue;  // it is ready, or has left
      Permit refused = refusal(wait->entry_->second, wait->n_);
      if (!isWorthWaiting(refused.reason())) answer(*wait, std::move(refused), lock);
    }
    serve(lock);
  }

  mutable std::mutex mutex_;
  Count limit_;
  Count total_;
  Count maxQueue_;
  ClockHolder<AnyClock> clock_;
  Count inFlight_ = 0;
  std::unordered_map<Stored, Usage, KeyHash<Key>, std::equal_to<>> keys_;
  Waits ready_;
  Waits heldBack_;
  std::uint64_t arrivals_ = 0;
  std::shared_ptr<KeyedSemaphore> self_;  // while any permit is out
};

template <KeyLike Key>
class KeyedSemaphore<Key>::Wait final : public PermitWait {
 public:
  Wait(const std::shared_ptr<KeyedSemaphore>& semaphore, View key, Count n)
      : PermitWait{n, ClockRef{semaphore->clock_}}, semaphore_{semaphore}, n_{n} {
    std::shared_ptr<Line> own = std::make_shared<Line>();
    std::list<Wait*> node{this};
    Lock lock{semaphore->mutex_};
    {
      Entry& entry = semaphore->open(key);
      const OnExit review{[&] { semaphore->review(entry); }};
      Usage& usage = entry.second;
      if (n > semaphore->maxQueue_ - usage.queued) return;
      answer_ = semaphore->refusal(usage, n);  // the limit may have changed since the caller tried
      setLine(std::move(own));
      if (!KeyedSemaphore::isWorthWaiting(answer_.reason())) return;
      semaphore->heldBack_.emplace(sequence_ = ++semaphore->arrivals_, this);
      position_ = node.begin();
      usage.queue.splice(usage.queue.end(), node);
      usage.queued += n;
      entry_ = &entry;
    }
    semaphore->serve(lock);
  }

  /// Places that came too late go back with `answer_`.
  ~Wait() {
    Lock lock{semaphore_->mutex_};
    if (entry_ == nullptr) return;
    semaphore_->dequeue(*this);
    semaphore_->serve(lock);
  }

 private:
  friend KeyedSemaphore;

  Permit attempt(Count /*n*/, bool /*isItsTurn*/) override {
    const Lock lock{semaphore_->mutex_};
    return std::move(answer_);
  }

  std::shared_ptr<KeyedSemaphore> semaphore_;
  Count n_;
  // Under the semaphore's lock.
  Entry* entry_ = nullptr;  // while it is queued
  std::uint64_t sequence_ = 0;
  typename std::list<Wait*>::iterator position_;
  Permit answer_;
};

}  // namespace ratekit::detail
