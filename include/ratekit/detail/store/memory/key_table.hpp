#pragma once

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <ratekit/detail/store/memory/shard.hpp>
#include <ratekit/keyed/options.hpp>

namespace ratekit::detail {

/// The shards of a keyed limiter, and what keeps their keys few: forgetting, the cap, and eviction.
/// Those that say so are called with a shard locked; the others lock one shard at a time.
template <KeyLike K>
class Population {
 public:
  Population(const AnyAlgorithm::Settings& policy, KeyedOptions options)
      : options_{options}, shards_(shardCount(options.maxKeys)), bounds_(shards_.size()), mask_{shards_.size() - 1} {
    for (std::size_t i = 0; i < shards_.size(); ++i) shards_[i].setUp(policy, hasher_, bounds_[i]);
  }

  [[nodiscard]] Hashed<K> hashed(KeyView<K> key) const { return {key, hasher_.hash<K>(key)}; }
  [[nodiscard]] Shard<K>& shardOf(std::uint64_t hash) noexcept { return shards_[indexOf(hash)]; }
  [[nodiscard]] std::vector<Shard<K>>& shards() noexcept { return shards_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_.load(std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t evictions() const noexcept { return evictions_.load(std::memory_order_relaxed); }

  /// Counts one more key, if the cap allows. A shard may be locked.
  bool takeRoom() noexcept {
    std::size_t held = size();
    do {
      if (held >= options_.maxKeys) return false;
    } while (!size_.compare_exchange_weak(held, held + 1, std::memory_order_relaxed));
    credit_.fetch_add(creditPerKey, std::memory_order_relaxed);
    return true;
  }

  void releaseRoom(std::size_t keys = 1) noexcept { size_.fetch_sub(keys, std::memory_order_relaxed); }

  /// The shard is locked.
  void countCall(Shard<K>& shard) noexcept {
    if (shard.countCall(2 * creditPerRound)) credit_.fetch_add(creditPerRound, std::memory_order_relaxed);
  }

  /// Calls and new keys earn credit, and sweeps spend it, so that forgetting costs each call a constant.
  void tidy(Time now) {
    if (credit_.load(std::memory_order_relaxed) >= creditPerRound) [[unlikely]] {
      sweepSome(now);
    }
  }

  void sweepAll(Time now) {
    for (Shard<K>& shard : shards_) {
      const Locked locked{shard};
      releaseRoom(shard.sweep(now));
      shard.releaseIfEmpty();
    }
  }

  /// Frees a place for a newcomer that wants `share` of its limit, or without `evicts` says whether that could be done.
  /// Another thread may take the place first.
  RATEKIT_DETAIL_NOINLINE bool makeRoom(std::uint64_t hash, Share share, Time now, bool evicts = true) {
    if (size() < options_.maxKeys) return true;
    if (options_.whenFull == WhenFull::Refuse) return forgetAny(now);
    // In a large table a flood must not buy a sweep with every key; eviction finds keys at rest soon enough.
    const bool canSweep = options_.maxKeys <= smallTable || credit_.load(std::memory_order_relaxed) >= 0;
    return (canSweep && forgetAny(now)) || evict(hash, share, now, evicts) || forgetAny(now);
  }

  /// The answer to a newcomer for whom there is no room.
  [[nodiscard]] Decision tableFull(Count limit, Time now) const noexcept {
    Time soonest = forever;
    for (const ShardBounds& bounds : bounds_) soonest = least(soonest, bounds.rest.load(std::memory_order_relaxed));
    const Nanos hint = least(most(until(now, soonest), 1'000'000), 1'000'000'000);
    return {false, Reason::TableFull, limit, 0, std::chrono::nanoseconds{hint}};
  }

 private:
  static constexpr int creditPerKey = 4;
  static constexpr int creditPerRound = 32;
  static constexpr std::size_t keysPerPause = 2048;
  static constexpr std::size_t smallTable = 16'384;

  /// The work of one call is bounded by one shard: some 4,000 keys in a million.
  static std::size_t shardCount(std::size_t maxKeys) {
    if (maxKeys == 0) fail("maxKeys is 0; expected at least 1");
    return std::bit_ceil(least(most(maxKeys / 64, 4), 256));
  }

  [[nodiscard]] std::size_t indexOf(std::uint64_t hash) const noexcept {
    return static_cast<std::size_t>(hash >> 56U) & mask_;
  }

  /// Sweeps shards that may hold a key at rest, going round once at most, until `enough(keys visited)`.
  template <std::predicate<std::size_t> Enough>
  void sweepUntil(Time now, Enough enough) {
    const std::size_t first = hand_.load(std::memory_order_relaxed);
    std::size_t visited = 0;
    for (std::size_t i = first; i <= first + mask_; ++i) {
      if (bounds_[i & mask_].rest.load(std::memory_order_relaxed) > now) continue;
      hand_.store((i + 1) & mask_, std::memory_order_relaxed);
      Shard<K>& shard = shards_[i & mask_];
      const Locked locked{shard};
      const std::size_t held = shard.size();
      const std::size_t freed = shard.sweep(now);
      releaseRoom(freed);
      // Forgotten keys pay for the sweep that finds them.
      credit_.fetch_sub(static_cast<std::ptrdiff_t>(held - least(held, 4 * freed)), std::memory_order_relaxed);
      if (enough(visited += held)) return;
    }
  }

  RATEKIT_DETAIL_NOINLINE void sweepSome(Time now) {
    const std::ptrdiff_t budget = credit_.exchange(0, std::memory_order_relaxed);
    if (budget >= creditPerRound) {
      sweepUntil(now, [&](std::size_t visited) {
        return visited >= keysPerPause || credit_.load(std::memory_order_relaxed) < -budget;
      });
    }
    // Credit that found no work lapses; debt is kept.
    const std::ptrdiff_t balance = budget + credit_.exchange(0, std::memory_order_relaxed);
    credit_.fetch_add(least(balance, 0), std::memory_order_relaxed);
  }

  bool forgetAny(Time now) {
    const auto hasRoom = [this](std::size_t /*visited*/) { return size() < options_.maxKeys; };
    if (!hasRoom(0)) sweepUntil(now, hasRoom);
    // However long a flood lasted, forgetting must resume soon after it.
    const auto deepest = -static_cast<std::ptrdiff_t>(most(size() / shards_.size(), keysPerPause));
    if (credit_.load(std::memory_order_relaxed) < deepest) credit_.store(deepest, std::memory_order_relaxed);
    return hasRoom(0);
  }

  /// The victim is the first key no heavier than the newcomer, so that a flood displaces only its own kind. Where there
  /// is none nearby, it is the lightest that was seen.
  bool evict(std::uint64_t hash, Share newcomer, Time now, bool evicts) {
    typename Shard<K>::Hunt hunt{Share{1, 2} < newcomer ? Share{1, newcomer.whole} : newcomer, hash, evicts};
    while (true) {
      for (std::size_t i = indexOf(hash); i <= indexOf(hash) + mask_ && hunt.passed < keysPerPause; ++i) {
        if (bounds_[i & mask_].evictable.load(std::memory_order_relaxed) > now) continue;
        const Locked locked{shards_[i & mask_]};
        if (!shards_[i & mask_].hunt(hunt, now)) continue;
        if (evicts) releaseRoom();
        if (evicts && hunt.victimWasInUse) evictions_.fetch_add(1, std::memory_order_relaxed);
        return true;
      }
      if (hunt.passed == 0) return false;
      hunt = {hunt.lightest, hash, evicts};
    }
  }

  KeyedOptions options_;
  Hasher hasher_;
  std::vector<Shard<K>> shards_;
  std::vector<ShardBounds> bounds_;
  std::size_t mask_;

  alignas(cacheLine) std::atomic<std::size_t> size_{0};
  std::atomic<std::ptrdiff_t> credit_{0};  // in keys that sweeps may visit
  std::atomic<std::size_t> hand_{0};       // the shard to sweep next
  std::atomic<std::uint64_t> evictions_{0};
};

}  // namespace ratekit::detail
