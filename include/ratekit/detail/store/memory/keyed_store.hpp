#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include <ratekit/clock/clock.hpp>
#include <ratekit/detail/store/memory/key_table.hpp>
#include <ratekit/detail/wait/waiter.hpp>

namespace ratekit::detail {

/// Runs verbs on the limits of a keyed limiter. Thread-safe.
template <KeyLike K, ClockLike Clock>
class KeyedStore {
  using Entry = typename Shard<K>::Entry;

 public:
  KeyedStore(const AnyAlgorithm::Settings& policy, Clock source, KeyedOptions options)
      : clock{std::move(source)}, keys{policy, options} {}

  /// Returns `verb(meter)`, or `otherwise(refusal)` if the key is invalid or finds no room.
  template <class Verb, class Otherwise>
  RATEKIT_DETAIL_HOT auto apply(KeyView<K> key, Verb verb, Otherwise otherwise) {
    if (!isValidKey<K>(key)) [[unlikely]] {
      return otherwise(invalidKey());
    }
    const Hashed<K> hashed = keys.hashed(key);
    keys.shardOf(hashed.hash).prefetch(hashed.hash);  // the cache miss passes while the clock is read
    return apply(hashed, clock.now(), verb, otherwise);
  }

  template <class Verb, class Otherwise>
  RATEKIT_DETAIL_INLINE auto apply(Hashed<K> key, Time now, Verb verb, Otherwise otherwise) {
    Shard<K>& shard = keys.shardOf(key.hash);
    while (true) {
      std::unique_lock lock{shard};
      Entry entry = open(key, now);
      auto result = verb(entry.meter);
      keys.countCall(shard);
      if (entry.needsKeeping()) [[unlikely]] {
        const Count limit = entry.meter.limit();
        const Kept kept = keep(key, entry, lock, now);
        if (kept == Kept::NoRoom) return otherwise(keys.tableFull(limit, now));
        if (kept == Kept::TryAgain) continue;
      } else {
        lock.unlock();
      }
      keys.tidy(now);
      return result;
    }
  }

  Decision peek(KeyView<K> key, Count n) {
    if (!isValidKey<K>(key)) return invalidKey();
    const Hashed<K> hashed = keys.hashed(key);
    const Time now = clock.now();
    std::unique_lock lock{keys.shardOf(hashed.hash)};
    const Entry entry = open(hashed, now);
    const Decision decision = entry.meter.peek(n);
    lock.unlock();
    const bool isNewcomer = entry.slot == nullptr && decision.allowed && decision.resetAfter.count() > 0;
    const bool noRoom = isNewcomer && !keys.makeRoom(hashed.hash, {n, decision.limit}, now, false);
    return noRoom ? keys.tableFull(decision.limit, now) : decision;
  }

  AnyAlgorithm::Settings policy() {
    Shard<K>& shard = keys.shards().front();
    const Locked locked{shard};
    return shard.policy();
  }

  AnyAlgorithm::Settings policyOf(KeyView<K> key) {
    const Hashed<K> hashed = keys.hashed(key);
    Shard<K>& shard = keys.shardOf(hashed.hash);
    const Locked locked{shard};
    const Extra* extra = shard.findExtra(hashed);
    return extra != nullptr && extra->policy ? *extra->policy : shard.policy();
  }

  void setPolicy(KeyView<K> key, const std::optional<AnyAlgorithm::Settings>& own) {
    const Hashed<K> hashed = keys.hashed(key);
    const Time now = clock.now();
    Shard<K>& shard = keys.shardOf(hashed.hash);
    std::unique_lock lock{shard};
    shard.setPolicy(hashed, own, now);
    unlockAndWake(shard.findExtra(hashed), lock, Line::Change::Settings);
  }

  void reconfigure(const AnyAlgorithm::Settings& next) {
    std::vector<std::shared_ptr<Line>> lines;
    {
      const std::lock_guard oneAtATime{reconfiguring_};
      for (Shard<K>& shard : keys.shards()) {
        const Time now = clock.now();
        const Locked locked{shard};
        shard.reconfigure(next, now, [&](std::shared_ptr<Line> line) { lines.push_back(std::move(line)); });
      }
    }
    for (const auto& line : lines) line->wake(clock.now(), Line::Change::Settings);
  }

  /// One key's limit, as `Wait` and `Claim` want it. It owns a copy of the key.
  class Handle {
   public:
    using Waiter = Wait<Handle>;

    Handle(KeyedStore& store, KeyView<K> key) : store_{&store} {
      if (!isValidKey<K>(key)) return;
      key_.emplace(key);
      hash_ = store.keys.hashed(key).hash;
    }

    [[nodiscard]] Time now() const { return store_->clock.now(); }
    [[nodiscard]] ClockOf<Clock>& clock() const noexcept { return store_->clock.get(); }

    [[nodiscard]] std::shared_ptr<Line> line() const {
      if (!key_) return std::make_shared<Line>();
      const Time time = now();
      const Locked locked{lockable()};
      return lockable().line(key(), time);
    }

    auto apply(Time time, auto verb, auto otherwise) const {
      return key_ ? store_->apply(key(), time, verb, otherwise) : otherwise(store_->invalidKey());
    }

    [[nodiscard]] Shard<K>& lockable() const noexcept { return store_->keys.shardOf(hash_); }
    [[nodiscard]] bool isValid() const noexcept { return key_.has_value(); }
    [[nodiscard]] Population<K>& population() const noexcept { return store_->keys; }
    [[nodiscard]] std::uint64_t hash() const noexcept { return hash_; }
    [[nodiscard]] bool isHeld(Time time) const { return store_->open(key(), time).slot != nullptr; }

    /// If the verb adds the key, the caller has taken room for it.
    auto applyLocked(Time time, auto verb) const {
      Entry entry = store_->open(key(), time);
      auto result = verb(entry.meter);
      if (entry.meter.changed()) store_->keys.countCall(lockable());
      if (entry.needsKeeping()) lockable().keep(key(), entry);
      return result;
    }

    friend bool operator==(const Handle& a, const Handle& b) {
      return a.store_ == b.store_ && a.key_ && b.key_ && a.key().key == b.key().key;
    }

   private:
    [[nodiscard]] Hashed<K> key() const noexcept { return {*key_, hash_}; }

    KeyedStore* store_;
    std::optional<StoredKey<K>> key_;  // empty if invalid
    std::uint64_t hash_ = 0;
  };

  ClockHolder<Clock> clock;
  Population<K> keys;

 private:
  enum class Kept : std::uint8_t { Yes, TryAgain, NoRoom };

  RATEKIT_DETAIL_INLINE Entry open(Hashed<K> key, Time now) {
    return keys.shardOf(key.hash).open(key, now, [this] { return clock.now(); });
  }

  RATEKIT_DETAIL_NOINLINE Decision invalidKey() {
    return {false, Reason::Invalid, policy().numbers.capacity, 0, never};
  }

  /// Stores an entry and unlocks.
  RATEKIT_DETAIL_NOINLINE Kept keep(Hashed<K> key, Entry& entry, std::unique_lock<Shard<K>>& lock, Time now) {
    if (entry.needsRoom() && !keys.takeRoom()) {
      const Share share = entry.share();
      lock.unlock();
      return keys.makeRoom(key.hash, share, now) ? Kept::TryAgain : Kept::NoRoom;
    }
    lock.mutex()->keep(key, entry);
    unlockAndWake(entry.meter.eased() ? lock.mutex()->findExtra(key) : nullptr, lock, Line::Change::Usage);
    return Kept::Yes;
  }

  /// A line's lock is taken before a shard's, never after.
  void unlockAndWake(const Extra* extra, std::unique_lock<Shard<K>>& lock, Line::Change change) {
    const std::shared_ptr<Line> line = extra != nullptr ? extra->line.lock() : nullptr;
    lock.unlock();
    if (line) line->wake(clock.now(), change);
  }

  std::mutex reconfiguring_;
};

}  // namespace ratekit::detail
