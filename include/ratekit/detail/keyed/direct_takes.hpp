#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <utility>

#include <ratekit/detail/keyed/key_table.hpp>
#include <ratekit/detail/store/joint_take.hpp>
#include <ratekit/policy.hpp>

namespace ratekit::detail {

inline const AnySettings* broughtBy(const Policy* policy) noexcept {
  return policy != nullptr ? &PolicyAccess::settings(*policy) : nullptr;
}

/// A keyed limiter's clock and table, and the short ways to take from them, which need no transaction.
template <KeyLike K, ClockLike Clock>
class DirectTakes {
 public:
  DirectTakes(const AnySettings& policy, Clock source, KeyedOptions options)
      : clock{std::move(source)}, table{policy, options} {}

  /// The short way for one take: returns `take(meter)`. Where that is not enough, as when the key finds no room or the
  /// policy has changed, it returns `otherwise()`, which should apply an operation.
  template <class Take, class Otherwise>
  RATEKIT_DETAIL_HOT auto takeDirectly(KeyView<K> key, const Policy* policy, Take take, Otherwise otherwise) {
    if (!isValidKey<K>(key)) [[unlikely]] {
      return otherwise();
    }
    const Hashed<K> hashed = table.hashed(key);
    table.shardOf(hashed.hash).prefetch(hashed.hash);  // the cache miss passes while the clock is read
    return takeAt(clock.now(), hashed, policy, take, otherwise);
  }

  /// `takeDirectly` on each key in order, at one instant, with the cache misses of many under way at once.
  /// `admitted[i]` is what `take` or `otherwise(keys[i])` returned.
  template <class Take, class Otherwise>
  RATEKIT_DETAIL_HOT void takeEach(std::span<const KeyValue<K>> keys, std::span<bool> admitted, const Policy* policy,
                                   Take take, Otherwise otherwise) {
    constexpr std::size_t lookAhead = 32;
    std::array<std::uint64_t, lookAhead> hashes{};
    const Time now = clock.now();
    for (std::size_t first = 0; first < keys.size(); first += lookAhead) {
      const auto some = keys.subspan(first, least(keys.size() - first, lookAhead));
      for (std::size_t i = 0; i < some.size(); ++i) {
        hashes[i] = isValidKey<K>(some[i]) ? table.hashed(some[i]).hash : 0;
        table.shardOf(hashes[i]).prefetchTags(hashes[i]);
      }
      for (std::size_t i = 0; i < some.size(); ++i) table.shardOf(hashes[i]).prefetchSlot(hashes[i]);
      for (std::size_t i = 0; i < some.size(); ++i) {
        const auto theLongWay = [&] { return otherwise(some[i]); };
        admitted[first + i] =
            isValidKey<K>(some[i]) ? takeAt(now, {some[i], hashes[i]}, policy, take, theLongWay) : theLongWay();
      }
    }
  }

  RATEKIT_DETAIL_HOT bool takePartIn(JointTake& joint) {
    const KeyView<K> key = fromKeyRef<K>(joint.current().key);
    // A sweep waits for locks, so it is left to the long way.
    if (!isValidKey<K>(key) || !table.isOpen() || table.isSweepDue()) return false;
    const Hashed<K> hashed = table.hashed(key);
    Shard<K>& shard = table.shardOf(hashed.hash);
    shard.prefetch(hashed.hash);
    const Time now = joint.read(clock);
    if (!joint.lock(shard)) return false;
    const std::lock_guard lock{shard, std::adopt_lock};
    const auto [state, settings] = shard.findReady(hashed, broughtBy(joint.current().policy));
    if (state == nullptr || (settings->kind == AlgorithmKind::SlidingLog && !joint.isLast())) return false;
    table.countCall(shard);
    return withUnblockedMeter(*settings, *state, now < state->time ? clock.now() : now,
                              [&](auto& meter) RATEKIT_DETAIL_INLINE { return joint.take(meter); });
  }

  ClockHolder<Clock> clock;
  KeyTable<K> table;  // which the short ways expect to be open

 private:
  enum class Added : std::uint8_t { Yes, No, TryAgain };

  template <class Take, class Otherwise>
  RATEKIT_DETAIL_INLINE auto takeAt(Time now, Hashed<K> key, const Policy* policy, Take take, Otherwise otherwise) {
    Shard<K>& shard = table.shardOf(key.hash);
    std::unique_lock lock{shard};
    const auto [state, settings] = shard.findReady(key, broughtBy(policy));
    if (state == nullptr || now < state->time) [[unlikely]] {
      return takeFromEntry(*lock.release(), now, key, policy, take, otherwise);
    }
    const auto result = withUnblockedMeter(*settings, *state, now, take);
    const bool hasEarned = table.countCall(shard);
    lock.release()->unlock();
    if (hasEarned) table.tidy(now);
    return result;
  }

  /// For a key that is new or blocked, or whose policy changes. It takes over the shard's lock.
  template <class Take, class Otherwise>
  RATEKIT_DETAIL_NOINLINE RATEKIT_DETAIL_HOT auto takeFromEntry(Shard<K>& shard, Time now, Hashed<K> key,
                                                                const Policy* policy, Take take, Otherwise otherwise) {
    std::unique_lock lock{shard, std::adopt_lock};
    for (Added added = Added::TryAgain; added == Added::TryAgain;) {
      if (!lock) lock.lock();
      KeyEntry entry = shard.open(key, broughtBy(policy), now, [this] { return clock.now(); });
      if (!entry.keepsAllowance()) break;
      const auto result = take(entry.meter);
      // A key whose block has ended gets back on the shortest way.
      if (entry.held != nullptr && entry.meter.changed() && entry.blockedUntil != longAgo) shard.keep(key, entry);
      table.countCall(shard);
      if (entry.held != nullptr || !entry.meter.changed() || (added = add(key, entry, lock)) == Added::Yes) {
        lock.unlock();
        table.tidy(now);
        return result;
      }
    }
    if (lock) lock.unlock();
    return otherwise();
  }

  /// Stores a new key, unless it is at rest. In a full table it unlocks, and makes room for another try.
  RATEKIT_DETAIL_NOINLINE Added add(Hashed<K> key, KeyEntry& entry, std::unique_lock<Shard<K>>& lock) {
    if (entry.isAtRest()) return Added::Yes;
    Room& room = *lock.mutex()->openLimit(entry.settings).room;
    if (!table.takeRoom(room)) {
      const Rooms::Handle kept = room.share();
      const Newcomer newcomer{room, key.hash, entry.share(), entry.meter.clock()};
      lock.unlock();
      return table.options().whenFull == WhenFull::Evict && table.makeRoom(newcomer) ? Added::TryAgain : Added::No;
    }
    OnExit giveUpRoom{[&] { room.release(); }};
    lock.mutex()->keep(key, entry);
    giveUpRoom.dismiss();
    return Added::Yes;
  }
};

}  // namespace ratekit::detail
