#pragma once

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <ratekit/detail/store/memory/search_budget.hpp>
#include <ratekit/detail/store/memory/shard.hpp>
#include <ratekit/keyed/options.hpp>

namespace ratekit::detail {

/// The shards of a keyed limiter, and what keeps their keys few: forgetting, the cap, and eviction.
/// Those that say so are called with a shard locked; the others lock one shard at a time.
template <KeyLike K>
class KeyTable {
 public:
  KeyTable(const AnySettings& policy, KeyedOptions options, const Hasher& hasher)
      : options_{options}, shards_(shardCount(options.maxKeys)), bounds_(shards_.size()), mask_{shards_.size() - 1} {
    for (std::size_t i = 0; i < shards_.size(); ++i) shards_[i].setUp(policy, hasher, bounds_[i]);
  }

  [[nodiscard]] Shard<K>& shardOf(std::uint64_t hash) noexcept { return shards_[indexOf(hash)]; }
  [[nodiscard]] std::vector<Shard<K>>& shards() noexcept { return shards_; }
  [[nodiscard]] KeyedOptions options() const noexcept { return options_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_.load(std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t evictions() const noexcept { return evictions_.load(std::memory_order_relaxed); }
  [[nodiscard]] bool hasRoom() const noexcept { return size() < options_.maxKeys; }

  /// The policy of keys that have none of their own.
  [[nodiscard]] AnySettings policy() {
    const Locked locked{shards_.front()};
    return shards_.front().policy();
  }

  /// Counts one more key, if the cap allows. A shard may be locked.
  bool takeRoom() noexcept {
    std::size_t held = size();
    do {
      if (held >= options_.maxKeys) return false;
    } while (!size_.compare_exchange_weak(held, held + 1, std::memory_order_relaxed));
    earn(creditPerKey);
    return true;
  }

  /// Counts more keys, whatever the cap.
  void forceRoom(std::size_t keys) noexcept { size_.fetch_add(keys, std::memory_order_relaxed); }
  void releaseRoom(std::size_t keys = 1) noexcept { size_.fetch_sub(keys, std::memory_order_relaxed); }

  /// Grows the shards once for so many more keys, which saves moving each key several times.
  void expect(std::size_t keys) {
    const std::size_t share = keys / shards_.size();
    for (Shard<K>& shard : shards_) {
      const Locked locked{shard};
      shard.reserve(shard.size() + share);
    }
  }

  // Calls and new keys earn credit, and sweeps spend it, so that forgetting costs each call a constant.

  /// The shard is locked. Returns whether the call earned any.
  bool countCall(Shard<K>& shard) noexcept {
    if (!shard.countCall(2 * creditPerRound)) [[likely]] {
      return false;
    }
    earn(creditPerRound);
    return true;
  }
  [[nodiscard]] bool isSweepDue() const noexcept { return credit_.load(std::memory_order_relaxed) >= creditPerRound; }
  void earn(std::ptrdiff_t credit = creditPerRound) noexcept { credit_.fetch_add(credit, std::memory_order_relaxed); }

  void sweepSome(Time now) {
    const std::ptrdiff_t budget = credit_.exchange(0, std::memory_order_relaxed);
    if (budget >= creditPerRound) {
      sweepUntil(now, idleShardsPerRound, [&](std::size_t visits) {
        return visits >= keysPerPause || credit_.load(std::memory_order_relaxed) < -budget;
      });
    }
    // Drop unused credit, so that a quiet hour cannot pay for one long sweep.
    earn(least(budget + credit_.exchange(0, std::memory_order_relaxed), 0));
  }

  void sweepAll(Time now) {
    for (Shard<K>& shard : shards_) {
      const Locked locked{shard};
      releaseRoom(shard.sweep(now));
      shard.releaseIfEmpty();
    }
  }

  /// Frees a place for a newcomer that wants `share` of its limit. Another thread may take the place first.
  RATEKIT_DETAIL_NOINLINE bool makeRoom(std::uint64_t hash, Share share, Time now) {
    return findRoom(hash, share, now, [&](Shard<K>& shard, typename Shard<K>::Slot& victim) {
      if (shard.evict(victim, now)) evictions_.fetch_add(1, std::memory_order_relaxed);
      releaseRoom();
    });
  }

  bool couldMakeRoom(std::uint64_t hash, Share share, Time now) {
    return findRoom(hash, share, now, [](Shard<K>& /*shard*/, typename Shard<K>::Slot& /*victim*/) {});
  }

  /// The answer to a newcomer for whom there is no room.
  [[nodiscard]] Decision tableFull(Count limit, Time now) const noexcept {
    const auto bound = options_.whenFull == WhenFull::Evict ? &ShardBounds::evictable : &ShardBounds::rest;
    Time soonest = forever;
    for (const ShardBounds& bounds : bounds_) soonest = least(soonest, (bounds.*bound).load(std::memory_order_relaxed));
    const Nanos hint = least(most(until(now, soonest), 1'000'000), 1'000'000'000);
    return {false, Reason::TableFull, limit, 0, std::chrono::nanoseconds{hint}};
  }

 private:
  static constexpr int creditPerKey = 4;
  static constexpr int creditPerRound = 32;
  static constexpr std::size_t idleShardsPerRound = 48;  // so that a round with nothing to forget costs little
  static constexpr std::size_t keysPerPause = 2048;
  static constexpr std::size_t smallTable = 16'384;  // which is always searched to the end

  /// The work of one call is bounded by a few shards, each of some 4,000 keys in a million.
  static std::size_t shardCount(std::size_t maxKeys) {
    if (maxKeys == 0) fail("maxKeys is 0; expected at least 1");
    return std::bit_ceil(least(most(maxKeys / 64, 4), 256));
  }

  [[nodiscard]] std::size_t indexOf(std::uint64_t hash) const noexcept {
    return static_cast<std::size_t>(hash >> 56U) & mask_;
  }

  /// Sweeps shards that may hold a key at rest, until `enough(keys visited)`. It goes round once at most, and
  /// stops after `mostPassed` in a row that hold none. Returns the visits that no forgotten key paid for.
  template <std::predicate<std::size_t> Enough>
  std::size_t sweepUntil(Time now, std::size_t mostPassed, Enough enough) {
    const std::size_t first = hand_.load(std::memory_order_relaxed);
    std::size_t visits = 0;
    std::size_t unpaid = 0;
    std::size_t next = first;
    for (std::size_t passed = 0; next <= first + mask_ && passed < mostPassed;) {
      const std::size_t i = next++;
      passed = bounds_[i & mask_].rest.load(std::memory_order_relaxed) > now ? passed + 1 : 0;
      if (passed > 0) continue;
      Shard<K>& shard = shards_[i & mask_];
      const Locked locked{shard};
      const std::size_t held = shard.size();
      const std::size_t freed = shard.sweep(now);
      const std::size_t cost = held - least(held, creditPerKey * freed);
      releaseRoom(freed);
      earn(-static_cast<std::ptrdiff_t>(cost));
      unpaid += cost;
      if (enough(visits += held)) break;
    }
    hand_.store(next & mask_, std::memory_order_relaxed);
    return unpaid;
  }

  template <class Evict>
  bool findRoom(std::uint64_t hash, Share newcomer, Time now, Evict evict) {
    if (hasRoom()) return true;
    const std::ptrdiff_t balance = budget_.earn(now);
    const bool isSmall = options_.maxKeys <= smallTable;
    const std::size_t mostVisits = isSmall       ? SIZE_MAX
                                   : balance > 0 ? SearchBudget::mostSaved
                                                 : SearchBudget::perNewcomer;
    // Eviction finds keys at rest too, so a flood need not buy a sweep with every key.
    const bool evicts = options_.whenFull == WhenFull::Evict;
    if (isSmall || (evicts ? credit_.load(std::memory_order_relaxed) >= 0 : balance > 0)) {
      const std::size_t unpaid =
          sweepUntil(now, SIZE_MAX, [&](std::size_t visits) { return hasRoom() || visits >= mostVisits; });
      if (!evicts) budget_.spend(unpaid);
      // However long a flood lasted, forgetting must resume soon after it.
      const auto deepest = -static_cast<std::ptrdiff_t>(most(size() / shards_.size(), keysPerPause));
      if (credit_.load(std::memory_order_relaxed) < deepest) credit_.store(deepest, std::memory_order_relaxed);
    }
    if (hasRoom() || !evicts) return hasRoom();

    // The victim is the first key no heavier than the newcomer, so that a flood displaces only its own kind. Where
    // searches have been long, the newest key is the likeliest to be such a one.
    EvictionSearch search{Share{1, 2} < newcomer ? Share{1, newcomer.whole} : newcomer,
                          static_cast<std::size_t>(most(balance, SearchBudget::perNewcomer)), mostVisits,
                          balance > 0 ? std::optional{hash} : std::nullopt};
    bool found = searchShards(search, hash, now, evict);
    if (balance > 0) budget_.spend(search.visits);
    if (!found && search.lightest) {
      search = {*search.lightest, SIZE_MAX, SIZE_MAX, search.start};
      found = searchShards(search, hash, now, evict) || (search.lightest && findRoom(hash, newcomer, now, evict));
    }
    return found;
  }

  template <class Evict>
  bool searchShards(EvictionSearch& search, std::uint64_t hash, Time now, Evict evict) {
    for (std::size_t i = indexOf(hash); i <= indexOf(hash) + mask_; ++i) {
      if (search.visits >= (search.lightest ? search.patience : search.mostVisits)) break;
      if (bounds_[i & mask_].evictable.load(std::memory_order_relaxed) > now) continue;
      Shard<K>& shard = shards_[i & mask_];
      const Locked locked{shard};
      if (auto* victim = shard.findVictim(search, now)) {
        evict(shard, *victim);
        return true;
      }
    }
    return false;
  }

  KeyedOptions options_;
  std::vector<Shard<K>> shards_;
  std::vector<ShardBounds> bounds_;
  std::size_t mask_;

  alignas(cacheLine) std::atomic<std::size_t> size_{0};
  std::atomic<std::ptrdiff_t> credit_{0};  // in keys that sweeps may visit
  std::atomic<std::size_t> hand_{0};       // the shard to sweep next
  std::atomic<std::uint64_t> evictions_{0};
  SearchBudget budget_;
};

}  // namespace ratekit::detail
