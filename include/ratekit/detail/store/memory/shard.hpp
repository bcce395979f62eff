#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

#include <ratekit/detail/algorithm/any_algorithm.hpp>
#include <ratekit/detail/algorithm/meter.hpp>
#include <ratekit/detail/store/line.hpp>
#include <ratekit/detail/store/memory/flat_map.hpp>
#include <ratekit/detail/store/memory/shared_cell.hpp>
#include <ratekit/detail/vocabulary/share.hpp>

namespace ratekit::detail {

using AnyMeter = Meter<AnyAlgorithm>;

/// What few keys have. It has a table of its own, so that the many need only a key and 24 bytes.
struct Extra {
  std::optional<AnyAlgorithm::Settings> policy;
  Time blockedUntil = longAgo;
  std::weak_ptr<Line> line;  // while someone waits, the key is neither forgotten nor evicted

  [[nodiscard]] bool isEmpty() const noexcept { return !policy && blockedUntil == longAgo && line.expired(); }
};

/// What can be known of a shard without its lock: no key in it is at rest, or short of exhausted, before these times.
struct ShardBounds {
  std::atomic<Time> rest{forever};
  std::atomic<Time> evictable{forever};
};

/// The keys that share one lock, which the caller holds.
template <KeyLike K>
class alignas(cacheLine) Shard {
  using States = Table<K, AnyState>;

 public:
  /// One key's limit at one instant, whether or not the key is held.
  class Entry {
   public:
    Entry(Shard& shard, Hashed<K> key, typename States::Slot* found, Time clock)
        : slot{found},
          extra{shard.findExtra(key)},
          fresh{clock},
          blockedUntil{extra != nullptr ? extra->blockedUntil : longAgo},
          meter{extra != nullptr && extra->policy ? *extra->policy : shard.policy_,
                slot != nullptr ? slot->value : fresh, blockedUntil, clock} {}
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry() = default;

    /// Whether more happened than a take from a key that is held.
    [[nodiscard]] bool needsKeeping() const noexcept {
      return meter.changed() &&
             (slot == nullptr || meter.eased() || blockedUntil != (extra != nullptr ? extra->blockedUntil : longAgo));
    }
    [[nodiscard]] bool needsRoom() const noexcept { return slot == nullptr && meter.untilUsed(0) > 0; }
    [[nodiscard]] bool isAwaited() const noexcept { return extra != nullptr && !extra->line.expired(); }
    [[nodiscard]] Share share() const noexcept { return {meter.limit() - meter.available(), meter.limit()}; }

    typename States::Slot* slot;
    Extra* extra;
    AnyState fresh;
    Time blockedUntil;
    AnyMeter meter;
  };

  void setUp(const AnyAlgorithm::Settings& policy, const Hasher& hasher, ShardBounds& bounds) noexcept {
    policy_ = policy;
    hasher_ = &hasher;
    bounds_ = &bounds;
  }

  void lock() noexcept { lock_.lock(); }
  void unlock() noexcept { lock_.unlock(); }
  void prefetch(std::uint64_t hash) const noexcept { states_.prefetch(hash); }
  [[nodiscard]] std::size_t size() const noexcept { return states_.size(); }
  [[nodiscard]] const AnyAlgorithm::Settings& policy() const noexcept { return policy_; }

  /// True once in `period` calls.
  bool countCall(unsigned period) noexcept { return ++calls_ % period == 0; }

  /// `readClock()` is asked again if another thread changed or forgot the key after `clock` was read.
  template <std::invocable ReadClock>
  Entry open(Hashed<K> key, Time clock, ReadClock readClock) {
    typename States::Slot* slot = states_.find(key);
    if (clock < (slot != nullptr ? slot->value.time : forgotAt_)) [[unlikely]] {
      clock = readClock();
    }
    return {*this, key, slot, clock};
  }

  /// Stores what a verb did to an entry. If it `needsRoom`, the caller has made that.
  void keep(Hashed<K> key, Entry& entry) {
    if (entry.slot == nullptr && !entry.needsRoom()) return;
    noteBounds(entry);
    if (entry.slot == nullptr) states_.insert(key, std::move(entry.fresh), *hasher_);
    if (entry.extra != nullptr || entry.blockedUntil != longAgo) {
      changeExtra(key, [&](Extra& extra) { extra.blockedUntil = entry.blockedUntil; });
    }
  }

  [[nodiscard]] Extra* findExtra(Hashed<K> key) const {
    auto* slot = extras_.find(key);
    return slot != nullptr ? &slot->value : nullptr;
  }

  template <std::invocable<Extra&> Change>
  void changeExtra(Hashed<K> key, Change change) {
    auto* slot = extras_.find(key);
    if (slot == nullptr) slot = &extras_.insert(key, {}, *hasher_);
    change(slot->value);
    if (slot->value.isEmpty()) extras_.erase(*slot, *hasher_);
  }

  /// The line lasts while someone holds it. The next sweep clears away what is left of it.
  std::shared_ptr<Line> line(Hashed<K> key, Time now) {
    std::shared_ptr<Line> found;
    changeExtra(key, [&](Extra& extra) {
      found = extra.line.lock();
      if (!found) extra.line = found = std::make_shared<Line>();
    });
    lower(bounds_->rest, now);
    return found;
  }

  /// Gives a key a policy of its own, or with none the shard's.
  void setPolicy(Hashed<K> key, const std::optional<AnyAlgorithm::Settings>& policy, Time now) {
    Entry entry{*this, key, states_.find(key), now};
    entry.meter.convert(policy.value_or(policy_));
    changeExtra(key, [&](Extra& extra) {
      extra.policy = policy;
      extra.blockedUntil = entry.blockedUntil;
    });
    forgetBounds();
  }

  /// Changes the policy of all keys that have none of their own, and hands over the lines of those who wait.
  template <std::invocable<std::shared_ptr<Line>> Collect>
  void reconfigure(const AnyAlgorithm::Settings& policy, Time now, Collect collect) {
    states_.findIf(0, [&](typename States::Slot& slot) {
      Entry entry = entryOf(slot, now);
      if (entry.extra == nullptr || !entry.extra->policy) entry.meter.convert(policy);
      if (entry.extra != nullptr) entry.extra->blockedUntil = entry.blockedUntil;
      return false;
    });
    extras_.findIf(0, [&](const auto& slot) {
      if (auto line = slot.value.line.lock()) collect(std::move(line));
      return false;
    });
    policy_ = policy;
    forgetBounds();
  }

  /// Forgets the keys at rest, and returns how many.
  std::size_t sweep(Time now) {
    const std::size_t before = size();
    Time rest = forever;
    states_.eraseIf(
        [&](typename States::Slot& slot) {
          const Entry entry = entryOf(slot, now);
          const Nanos left = entry.meter.untilUsed(0);
          if (left > 0 || entry.isAwaited()) {
            rest = least(rest, after(now, left));
            return false;
          }
          if (entry.extra != nullptr) entry.extra->blockedUntil = longAgo;
          return true;
        },
        *hasher_);
    extras_.eraseIf(
        [&](const auto& slot) {
          if (!slot.value.line.expired()) rest = least(rest, now);
          return slot.value.isEmpty();
        },
        *hasher_);
    bounds_->rest.store(rest, std::memory_order_relaxed);
    if (size() < before) forgotAt_ = most(forgotAt_, now);
    return before - size();
  }

  void releaseIfEmpty() noexcept {
    states_.releaseIfEmpty();
    extras_.releaseIfEmpty();
  }

  /// A search, over several shards, for a key to evict.
  struct Hunt {
    Share lightEnough;
    std::uint64_t start;
    bool evicts;             // or only looks
    Share lightest{1, 1};    // of the keys that were too heavy, but not exhausted
    std::size_t passed = 0;  // how many of those
    bool victimWasInUse = false;
  };

  /// Whether a key was light enough. An exhausted, blocked or awaited key never is.
  bool hunt(Hunt& hunt, Time now) {
    Time evictable = forever;
    auto* victim = states_.findIf(hunt.start, [&](typename States::Slot& slot) {
      const Entry entry = entryOf(slot, now);
      const Share share = entry.share();
      const bool exhausted = share.part == share.whole;
      evictable = least(evictable, exhausted ? evictableAt(entry) : now);
      if (exhausted || entry.isAwaited()) return false;
      hunt.lightest = least(hunt.lightest, share);
      ++hunt.passed;
      hunt.victimWasInUse = share.part > 0;
      return !(hunt.lightEnough < share);
    });
    if (victim == nullptr) {
      bounds_->evictable.store(evictable, std::memory_order_relaxed);
    } else if (hunt.evicts) {
      if (extras_.size() > 0) changeExtra(hashed(*victim), [](Extra& extra) { extra.blockedUntil = longAgo; });
      states_.erase(*victim, *hasher_);
      forgotAt_ = most(forgotAt_, now);
    }
    return victim != nullptr;
  }

 private:
  [[nodiscard]] Hashed<K> hashed(const typename States::Slot& slot) const {
    return {slot.key, hasher_->hash<K>(slot.key)};
  }

  Entry entryOf(typename States::Slot& slot, Time now) {
    return {*this, extras_.size() == 0 ? Hashed<K>{slot.key, 0} : hashed(slot), &slot, now};
  }

  static Time evictableAt(const Entry& entry) noexcept {
    return after(entry.meter.clock(), entry.meter.untilUsed(most(entry.meter.limit() - 1, 0)));
  }

  static void lower(std::atomic<Time>& bound, Time time) noexcept {
    if (time < bound.load(std::memory_order_relaxed)) bound.store(time, std::memory_order_relaxed);
  }

  /// Takes only move these times later, so the bounds need care only when a key is new or eased.
  void noteBounds(const Entry& entry) noexcept {
    lower(bounds_->rest, after(entry.meter.clock(), entry.meter.untilUsed(0)));
    lower(bounds_->evictable, evictableAt(entry));
  }

  void forgetBounds() noexcept {
    bounds_->rest.store(longAgo, std::memory_order_relaxed);
    bounds_->evictable.store(longAgo, std::memory_order_relaxed);
  }

  VersionLock lock_;
  States states_;
  Table<K, Extra> extras_;
  unsigned calls_ = 0;
  Time forgotAt_ = longAgo;
  AnyAlgorithm::Settings policy_{};
  const Hasher* hasher_ = nullptr;
  ShardBounds* bounds_ = nullptr;
};

}  // namespace ratekit::detail
