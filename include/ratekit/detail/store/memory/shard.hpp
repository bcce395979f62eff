#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <ratekit/detail/store/memory/flat_map.hpp>
#include <ratekit/detail/store/memory/key_entry.hpp>
#include <ratekit/detail/store/memory/shared_cell.hpp>

namespace ratekit::detail {

/// What can be known of a shard without its lock: no key in it can be forgotten, or evicted, before these times.
struct ShardBounds {
  std::atomic<Time> rest{forever};
  std::atomic<Time> evictable{forever};
};

/// A search, over several shards, for a key to evict.
struct EvictionSearch {
  Share lightEnough;
  std::size_t patience;  // after so many visits, the lightest so far will do
  std::size_t mostVisits;
  std::optional<std::uint64_t> start;  // the hash to start at; without one, that of each shard's newest key
  std::optional<Share> lightest{};     // of the keys that may be evicted
  std::size_t visits = 0;
};

/// The keys that share one lock, which the caller holds.
template <KeyLike K>
class alignas(cacheLine) Shard {
  using States = FlatMap<K, AnyState>;

 public:
  using Slot = typename States::Slot;

  void setUp(const AnySettings& policy, const Hasher& hasher, ShardBounds& bounds) noexcept {
    policy_ = policy;
    hasher_ = &hasher;
    bounds_ = &bounds;
  }

  void lock() noexcept { lock_.lock(); }
  bool tryLock() noexcept { return lock_.tryLock(); }
  void unlock() noexcept { lock_.unlock(); }

  // These three are called without the lock.
  void prefetch(std::uint64_t hash) const noexcept {
    prefetchForWrite(&lock_);
    states_.prefetch(hash);
    if (overrides_.hasSlots()) overrides_.prefetch(hash);
  }
  void prefetchTags(std::uint64_t hash) const noexcept {
    prefetchForWrite(&lock_);
    states_.prefetchTags(hash);
    if (overrides_.hasSlots()) overrides_.prefetch(hash);
  }
  void prefetchSlot(std::uint64_t hash) noexcept {
    if (!tryLock()) return;
    states_.prefetchSlot(hash);
    unlock();
  }

  [[nodiscard]] std::size_t size() const noexcept { return states_.size(); }
  [[nodiscard]] const AnySettings& policy() const noexcept { return policy_; }

  void reserve(std::size_t keys) { states_.reserve(keys, *hasher_); }

  /// True once in `period` calls.
  bool countCall(unsigned period) noexcept { return ++calls_ % period == 0; }

  /// The state of a key that is held, is not blocked, and was last charged under `settings`, as nearly all are. Null
  /// for any other. `settings` are the shard's own, or came with the call.
  [[nodiscard]] RATEKIT_DETAIL_INLINE AnyState* findReady(Hashed<K> key, const AnySettings& settings) const {
    Slot* slot = states_.find(key);
    if (slot == nullptr || ((&settings != &policy_ || overrides_.size() > 0) && !isReady(key, settings)))
      return nullptr;
    return &slot->value;
  }

  /// `readClock()` is asked again if another thread changed or forgot the key after `clock` was read.
  template <std::invocable ReadClock>
  KeyEntry open(Hashed<K> key, Time clock, ReadClock readClock) {
    Slot* slot = states_.find(key);
    if (clock < (slot != nullptr ? slot->value.time : forgotAt_)) [[unlikely]] {
      clock = readClock();
    }
    return {policy_, slot != nullptr ? &slot->value : nullptr, findOverrides(key), clock};
  }

  KeyEntry open(Hashed<K> key, Time clock) {
    return open(key, clock, [clock] { return clock; });
  }

  [[nodiscard]] KeyOverrides* findOverrides(Hashed<K> key) const {
    auto* slot = overrides_.find(key);
    return slot != nullptr ? &slot->value : nullptr;
  }

  /// Runs `change(overrides)`, on empty ones if the key has none.
  template <std::invocable<KeyOverrides&> Change>
  void changeOverrides(Hashed<K> key, Change change) {
    auto* slot = overrides_.find(key);
    if (slot == nullptr) slot = &overrides_.insert(key, {}, *hasher_);
    const OnExit dropIfEmpty{[&] {
      if (!slot->value.isEmpty()) return;
      overrides_.erase(*slot, *hasher_);
      overrides_.shrinkIfSparse(*hasher_);
    }};
    change(slot->value);
  }

  /// Stores a changed entry, which was `chargedUnder` that allowance. For a new key, the caller has made room.
  RATEKIT_DETAIL_NOINLINE void keep(Hashed<K> key, KeyEntry& entry, Allowance chargedUnder) {
    noteBounds(entry);
    const auto insert = [&] {
      if (entry.held != nullptr) return;
      states_.insert(key, std::move(entry.fresh), *hasher_);
      newest_ = key.hash;
    };
    const bool isOwn = chargedUnder == Allowance::of(entry.own);
    if (entry.overrides == nullptr && entry.blockedUntil == longAgo && isOwn) return insert();
    changeOverrides(key, [&](KeyOverrides& overrides) {
      insert();
      overrides.blockedUntil = entry.blockedUntil;
      overrides.chargedUnder = isOwn ? std::nullopt : std::optional{chargedUnder};
    });
  }

  /// The last waiter has left, so the key may be forgotten and evicted again.
  void closeLine(Hashed<K> key, Time now) {
    if (findOverrides(key) != nullptr) changeOverrides(key, [](KeyOverrides& /*overrides*/) {});
    if (const KeyEntry entry = open(key, now); entry.held != nullptr) noteBounds(entry);
  }

  /// Gives a key a policy of its own, or with none the shard's.
  void setPolicy(Hashed<K> key, const std::optional<AnySettings>& policy, Time now) {
    changeOverrides(key, [&](KeyOverrides& overrides) {
      KeyEntry entry = open(key, now);
      entry.meter.convert(policy.value_or(policy_));
      overrides.policy = policy;
      overrides.blockedUntil = entry.blockedUntil;
      overrides.forgetCharges();
    });
    if (const KeyEntry entry = open(key, now); entry.held != nullptr) noteBounds(entry);
  }

  /// Changes the policy of all keys that have none of their own.
  void reconfigure(const AnySettings& policy, Time now) {
    const auto forEachAffected = [&](auto action) {
      states_.findIf(0, [&](Slot& slot) {
        KeyEntry entry = entryOf(slot, now);
        const KeyOverrides* own = entry.overrides;
        if (own == nullptr || !(own->policy || (own->chargedUnder && policy.sharesUsageWith(policy_)))) action(entry);
        return false;
      });
    };
    // Converting may allocate. It is done on copies, so that a failure leaves no state under the wrong algorithm.
    std::vector<AnyState> converted;
    converted.reserve(size());
    forEachAffected([&](KeyEntry& entry) {
      AnyAlgorithm::convert(entry.settings, policy, converted.emplace_back(entry.state()), entry.meter.now());
    });
    auto next = converted.begin();
    forEachAffected([&](KeyEntry& entry) {
      entry.state() = std::move(*next++);
      if (entry.overrides == nullptr) return;
      entry.overrides->forgetCharges();
      if (policy.numbers.capacity == unlimited) entry.overrides->blockedUntil = longAgo;
    });
    policy_ = policy;
    bounds_->rest.store(longAgo, std::memory_order_relaxed);
    bounds_->evictable.store(longAgo, std::memory_order_relaxed);
  }

  /// Changes the standard allowance and no usage: each key stays charged under the old one, until its next call.
  void adopt(const AnySettings& policy) {
    const Allowance old = Allowance::of(policy_);
    if (Allowance::of(policy) != old) {
      states_.findIf(0, [&](Slot& slot) {
        changeOverrides(hashed(slot), [&](KeyOverrides& overrides) {
          if (!overrides.policy && !overrides.chargedUnder) overrides.chargedUnder = old;
        });
        return false;
      });
    }
    policy_ = policy;
  }

  /// The caller drops the lines only after it has unlocked.
  void collectLines(std::vector<std::weak_ptr<Line>>& lines) const {
    overrides_.findIf(0, [&](const auto& slot) {
      if (!slot.value.line.expired()) lines.push_back(slot.value.line);
      return false;
    });
  }

  /// One step of a `FlatMap::scan` over the keys held.
  template <std::predicate<KeyView<K>, const KeyEntry&> Visit>
  void scanEntries(ScanCursor& cursor, Time now, Visit visit) {
    const auto visitSlot = [&](Slot& slot) { return visit(slot.key, entryOf(slot, now)); };
    states_.scan(cursor, visitSlot, prefetchLog, *hasher_);
  }

  /// The same over the keys with overrides, held or not.
  template <std::predicate<KeyView<K>, const KeyOverrides&> Visit>
  void scanOverrides(ScanCursor& cursor, Visit visit) const {
    const auto visitSlot = [&](const auto& slot) { return visit(slot.key, slot.value); };
    const auto prefetchNothing = [](const KeyOverrides& /*overrides*/, bool /*isNear*/) {};
    overrides_.scan(cursor, visitSlot, prefetchNothing, *hasher_);
  }

  /// Forgets the keys at rest, and returns how many.
  std::size_t sweep(Time now) {
    const std::size_t before = size();
    Time rest = forever;
    states_.eraseIf(
        [&](Slot& slot) {
          const KeyEntry entry = entryOf(slot, now);
          if (entry.isAwaited()) return false;
          if (const Time restsAt = entry.restsAt(); restsAt > now) {
            rest = least(rest, restsAt);
            return false;
          }
          forgetOverrides(slot);
          return true;
        },
        *hasher_);
    overrides_.releaseIfEmpty();
    bounds_->rest.store(rest, std::memory_order_relaxed);
    if (size() < before) forgotAt_ = most(forgotAt_, now);
    return before - size();
  }

  void releaseIfEmpty() noexcept {
    states_.releaseIfEmpty();
    overrides_.releaseIfEmpty();
  }

  /// The key that ends the search, or null if it must go on.
  Slot* findVictim(EvictionSearch& search, Time now) {
    Time evictable = forever;
    Slot* lightest = nullptr;
    const Slot* stoppedAt = states_.findIf(search.start.value_or(newest_), [&](Slot& slot) {
      const KeyEntry entry = entryOf(slot, now);
      const Time from = entry.isAwaited() ? forever : entry.evictableAt();
      evictable = least(evictable, from);
      if (from <= now && (!search.lightest || entry.share() < *search.lightest)) {
        search.lightest = entry.share();
        lightest = &slot;
        if (!(search.lightEnough < *search.lightest)) return true;
      }
      ++search.visits;
      return search.visits >= (search.lightest ? search.patience : search.mostVisits);
    });
    if (stoppedAt == nullptr) bounds_->evictable.store(evictable, std::memory_order_relaxed);
    return stoppedAt != nullptr ? lightest : nullptr;
  }

  /// Returns whether the key was in use.
  bool evict(Slot& victim, Time now) {
    const bool wasInUse = entryOf(victim, now).share().part > 0;
    forgetOverrides(victim);
    states_.erase(victim, *hasher_);
    forgotAt_ = most(forgotAt_, now);
    return wasInUse;
  }

 private:
  [[nodiscard]] RATEKIT_DETAIL_NOINLINE RATEKIT_DETAIL_HOT bool isReady(Hashed<K> key,
                                                                        const AnySettings& settings) const {
    const KeyOverrides* overrides = findOverrides(key);
    if (overrides != nullptr && (overrides->policy || overrides->blockedUntil != longAgo)) return false;
    const Allowance last =
        overrides != nullptr && overrides->chargedUnder ? *overrides->chargedUnder : Allowance::of(policy_);
    return settings.sharesUsageWith(policy_) && last == Allowance::of(settings);
  }

  [[nodiscard]] Hashed<K> hashed(const Slot& slot) const { return {slot.key, hasher_->hash<K>(slot.key)}; }

  /// A log is two cache misses away: first its head, and once that has come, its entries.
  static void prefetchLog([[maybe_unused]] const AnyState& state, [[maybe_unused]] bool hasHead) noexcept {
#ifdef __GNUC__
    const AnyState::Log* log = state.findLog();
    if (log == nullptr) return;
    if (!hasHead) {
      __builtin_prefetch(log);
      __builtin_prefetch(log + 1);  // it may lie in two cache lines
    } else if (log->entries.size() > 0) {
      __builtin_prefetch(&log->entries[0]);
    }
#endif
  }

  KeyEntry entryOf(Slot& slot, Time now) {
    return {policy_, &slot.value, overrides_.size() == 0 ? nullptr : findOverrides(hashed(slot)), now};
  }

  /// Drops those that end with a key's usage.
  void forgetOverrides(const Slot& slot) {
    if (overrides_.size() == 0 || findOverrides(hashed(slot)) == nullptr) return;
    changeOverrides(hashed(slot), [](KeyOverrides& overrides) {
      overrides.forgetCharges();
      overrides.blockedUntil = longAgo;
    });
  }

  /// Takes only move these times later, so the bounds need care only when a key is new or eased.
  void noteBounds(const KeyEntry& entry) noexcept {
    const auto lower = [](std::atomic<Time>& bound, Time time) {
      if (time < bound.load(std::memory_order_relaxed)) bound.store(time, std::memory_order_relaxed);
    };
    lower(bounds_->rest, entry.restsAt());
    lower(bounds_->evictable, entry.evictableAt());
  }

  VersionLock lock_;
  unsigned calls_ = 0;
  AnySettings policy_{};

  // Every call writes the cache line above. This one seldom changes, so `prefetch` need not wait for another core.
  alignas(cacheLine) States states_;
  FlatMap<K, KeyOverrides> overrides_;
  Time forgotAt_ = longAgo;
  std::uint64_t newest_ = 0;  // the hash of the key that was added last
  const Hasher* hasher_ = nullptr;
  ShardBounds* bounds_ = nullptr;
};

}  // namespace ratekit::detail
