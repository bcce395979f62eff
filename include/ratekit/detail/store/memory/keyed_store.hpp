#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include <ratekit/detail/store/call_policy.hpp>
#include <ratekit/detail/store/joint_take.hpp>
#include <ratekit/detail/store/memory/key_tables.hpp>
#include <ratekit/detail/store/memory/memory_store.hpp>
#include <ratekit/detail/store/store_counts.hpp>
#include <ratekit/policy.hpp>

namespace ratekit::detail {

/// The limits of a keyed limiter.
template <KeyLike K, ClockLike Clock>
class KeyedStore final : public MemoryStore, public std::enable_shared_from_this<KeyedStore<K, Clock>> {
 public:
  KeyedStore(const AnySettings& policy, Clock source, KeyedOptions options)
      : clock{std::move(source)}, tables{policy, options} {}

  /// The short way for one take: returns `take(meter)`. Where that is not enough, as when the key finds no room or the
  /// policy has changed, it returns `otherwise()`, which should apply an operation.
  template <class Take, class Otherwise>
  RATEKIT_DETAIL_HOT auto takeDirectly(KeyView<K> key, const Policy* policy, Take take, Otherwise otherwise) {
    if (!isValidKey<K>(key)) [[unlikely]] {
      return otherwise();
    }
    const Hashed<K> hashed = tables.hashed(key);
    tables.own().shardOf(hashed.hash).prefetch(hashed.hash);  // the cache miss passes while the clock is read
    return takeAt(clock.now(), hashed, policy, take, otherwise);
  }

  /// `takeDirectly` on each key in order, at one instant, with the cache misses of many under way at once.
  /// `admitted[i]` is what `take` or `otherwise(keys[i])` returned.
  template <class Take, class Otherwise>
  RATEKIT_DETAIL_HOT void takeEach(std::span<const KeyValue<K>> keys, std::span<bool> admitted, const Policy* policy,
                                   Take take, Otherwise otherwise) {
    constexpr std::size_t lookAhead = 32;
    std::array<std::uint64_t, lookAhead> hashes{};
    KeyTable<K>& table = tables.own();
    const Time now = clock.now();
    for (std::size_t first = 0; first < keys.size(); first += lookAhead) {
      const auto some = keys.subspan(first, least(keys.size() - first, lookAhead));
      for (std::size_t i = 0; i < some.size(); ++i) {
        hashes[i] = isValidKey<K>(some[i]) ? tables.hashed(some[i]).hash : 0;
        table.shardOf(hashes[i]).prefetchSelf();
      }
      for (std::size_t i = 0; i < some.size(); ++i) table.shardOf(hashes[i]).prefetch(hashes[i]);
      for (std::size_t i = 0; i < some.size(); ++i) {
        const auto theLongWay = [&] { return otherwise(some[i]); };
        admitted[first + i] =
            isValidKey<K>(some[i]) ? takeAt(now, {some[i], hashes[i]}, policy, take, theLongWay) : theLongWay();
      }
    }
  }

  RATEKIT_DETAIL_HOT bool takeJointly(JointTake& joint) override {
    const KeyView<K> key = fromKeyRef<K>(joint.current().key);
    KeyTable<K>& table = tables.own();
    // A sweep waits for locks, so it is left to the long way.
    if (joint.current().policy != nullptr || !isValidKey<K>(key) || table.isSweepDue()) return false;
    const Hashed<K> hashed = tables.hashed(key);
    Shard<K>& shard = table.shardOf(hashed.hash);
    shard.prefetch(hashed.hash);
    const Time now = joint.read(clock);
    if (!joint.lock(shard)) return false;
    const std::lock_guard lock{shard, std::adopt_lock};
    AnyState* state = shard.findPlain(hashed);
    if (state == nullptr || (shard.policy().kind == AlgorithmKind::SlidingLog && !joint.isLast())) return false;
    table.countCall(shard);
    return withUnblockedMeter(shard.policy(), *state, now < state->time ? clock.now() : now,
                              [&](auto& meter) RATEKIT_DETAIL_INLINE { return joint.take(meter); });
  }

  AnySettings policy() { return tables.own().policy(); }

  AnySettings policyOf(KeyView<K> key) {
    const Hashed<K> hashed = tables.hashed(key);
    Shard<K>& shard = tables.own().shardOf(hashed.hash);
    const Locked locked{shard};
    const KeyOverrides* overrides = shard.findOverrides(hashed);
    return overrides != nullptr && overrides->policy ? *overrides->policy : shard.policy();
  }

  void setPolicy(KeyView<K> key, const std::optional<AnySettings>& own) {
    const Hashed<K> hashed = tables.hashed(key);
    const Time now = clock.now();
    Shard<K>& shard = tables.own().shardOf(hashed.hash);
    const Locked locked{shard};
    shard.setPolicy(hashed, own, now);
  }

  /// Adds the lines of all who wait to `lines`.
  void reconfigure(const AnySettings& next, std::vector<std::weak_ptr<Line>>& lines) {
    const std::lock_guard oneAtATime{reconfiguring_};
    for (Shard<K>& shard : tables.own().shards()) {
      const Time now = clock.now();
      const Locked locked{shard};
      shard.collectLines(lines);
      shard.reconfigure(next, now);
    }
  }

  /// Makes a policy that shares its usage with the present one the standard, as if every call from now on brought it.
  void adopt(const AnySettings& next) {
    const std::lock_guard oneAtATime{reconfiguring_};
    for (Shard<K>& shard : tables.own().shards()) {
      const Locked locked{shard};
      shard.adopt(next);
    }
  }

  std::weak_ptr<const void> lifeOf(const Operation& /*operation*/) override { return this->weak_from_this(); }
  void validate(const Policy& policy) override { settingsFor(policy, clock.get()); }

  void addCounts(StoreCounts& counts) override {
    KeyCounts& keys = counts.keys ? *counts.keys : counts.keys.emplace();
    tables.forEach([&keys](const KeyTable<K>& table) {
      keys.held += table.size();
      keys.evictions += table.evictions();
    });
  }

  void locate(Operation& operation) override {
    const KeyView<K> key = fromKeyRef<K>(operation.key);
    const bool isValid = isValidKey<K>(key);
    const std::uint64_t hash = isValid ? tables.hashed(key).hash : 0;
    const AnySettings* brought = operation.policy != nullptr ? &PolicyAccess::settings(*operation.policy) : nullptr;
    const bool isOwn = brought == nullptr || !isValid || brought->sharesUsageWith(policyOf(key));
    KeyTable<K>& table = isOwn ? tables.own() : tables.other(*brought);
    table.shardOf(hash).prefetch(hash);
    operation.location = {nullptr, reinterpret_cast<std::uintptr_t>(&table.shardOf(hash)), hash, &table};
  }

  bool isSameLimit(const Operation& a, const Operation& b) override {
    return fromKeyRef<K>(a.key) == fromKeyRef<K>(b.key);
  }

  ClockRef clockOf(const Operation& /*operation*/) override { return ClockRef{clock}; }

  std::shared_ptr<Line> openLine(const Operation& operation) override {
    if (!isValidKey<K>(keyOf(operation).key)) return std::make_shared<Line>();
    if (std::shared_ptr<Line> found = findLine(operation)) return found;
    const auto made = std::make_shared<KeyLine>(*this, operation);  // before the lock, which its destructor takes
    std::shared_ptr<Line> line;
    const Locked locked{shardOf(operation)};
    shardOf(operation).changeOverrides(keyOf(operation), [&](KeyOverrides& overrides) {
      line = overrides.line.lock();
      if (!line) overrides.line = line = made;
    });
    return line;
  }

  std::shared_ptr<Line> findLine(const Operation& operation) override {
    const Locked locked{shardOf(operation)};
    const KeyOverrides* overrides = shardOf(operation).findOverrides(keyOf(operation));
    return overrides != nullptr ? overrides->line.lock() : nullptr;
  }

  bool mayBeAwaited(const Operation& operation) override { return findLine(operation) != nullptr; }

  ClockHolder<Clock> clock;
  KeyTables<K> tables;

 private:
  enum class Added : std::uint8_t { Yes, No, TryAgain };

  struct KeyLine : Line {
    KeyLine(KeyedStore& of, const Operation& operation)
        : store{of}, shard{shardOf(operation)}, key{keyOf(operation).key}, hash{operation.location.hash} {}
    ~KeyLine() {
      const Time now = store.clock.now();
      const Locked locked{shard};
      shard.closeLine({key, hash}, now);
    }

    KeyedStore& store;
    Shard<K>& shard;
    StoredKey<K> key;
    std::uint64_t hash;
  };

  /// A ticket may outlive the limiter, and its ledger with it.
  struct KeyLedger : Ledger {
    KeyLedger(KeyedStore& of, const Operation& operation)
        : store{of.weak_from_this()},
          shard{shardOf(operation)},
          key{keyOf(operation).key},
          hash{operation.location.hash} {}
    ~KeyLedger() {
      const auto alive = store.lock();
      if (!alive) return;
      const Locked locked{shard};
      const KeyOverrides* found = shard.findOverrides({key, hash});
      if (found == nullptr || found->ledger != this) return;
      shard.changeOverrides({key, hash}, [](KeyOverrides& overrides) {
        overrides.ledger = nullptr;
        overrides.sharedLedger.reset();
      });
    }

    std::weak_ptr<KeyedStore> store;
    Shard<K>& shard;
    StoredKey<K> key;
    std::uint64_t hash;
  };

  /// Gives a ticket's receipt the key's ledger. The receipt holds it before anything can throw, so it never ends here.
  RATEKIT_DETAIL_NOINLINE void openLedger(Operation& operation) {
    std::shared_ptr<Ledger>& ledger = operation.receipt->ledger;
    shardOf(operation).changeOverrides(keyOf(operation), [&](KeyOverrides& overrides) {
      ledger = overrides.sharedLedger.lock();
      if (!ledger) overrides.sharedLedger = ledger = std::make_shared<KeyLedger>(*this, operation);
      overrides.ledger = ledger.get();
    });
  }

  static KeyTable<K>& tableOf(const Operation& operation) noexcept {
    return *static_cast<KeyTable<K>*>(operation.location.table);
  }
  static Shard<K>& shardOf(const Operation& operation) noexcept {
    return tableOf(operation).shardOf(operation.location.hash);
  }
  static Hashed<K> keyOf(const Operation& operation) noexcept {
    return {fromKeyRef<K>(operation.key), operation.location.hash};
  }

  /// Whether the call's policy can judge the entry with no change of rate or table. If so, the entry gets it.
  RATEKIT_DETAIL_INLINE static bool takesAsItIs(KeyEntry& entry, const Policy* policy) noexcept {
    if (policy == nullptr && entry.overrides == nullptr) return true;
    const AnySettings& brought = policy != nullptr ? PolicyAccess::settings(*policy) : entry.own;
    if (!brought.sharesUsageWith(entry.own)) return false;
    if (entry.held != nullptr && Allowance::of(brought) != Allowance::of(entry.settings)) return false;
    entry.settings = brought;
    return true;
  }

  template <class Take, class Otherwise>
  RATEKIT_DETAIL_INLINE auto takeAt(Time now, Hashed<K> key, const Policy* policy, Take take, Otherwise otherwise) {
    Shard<K>& shard = tables.own().shardOf(key.hash);
    std::unique_lock lock{shard};
    AnyState* state = policy == nullptr ? shard.findPlain(key) : nullptr;
    if (state == nullptr || now < state->time) [[unlikely]] {
      return takeFromEntry(*lock.release(), now, key, policy, take, otherwise);
    }
    const auto result = withUnblockedMeter(shard.policy(), *state, now, take);
    const bool hasEarned = tables.own().countCall(shard);
    lock.release()->unlock();
    if (hasEarned) tables.tidy(tables.own(), now);
    return result;
  }

  /// For a key that is new or has overrides, or a call that brings a policy. It takes over the shard's lock.
  template <class Take, class Otherwise>
  RATEKIT_DETAIL_NOINLINE RATEKIT_DETAIL_HOT auto takeFromEntry(Shard<K>& shard, Time now, Hashed<K> key,
                                                                const Policy* policy, Take take, Otherwise otherwise) {
    KeyTable<K>& table = tables.own();
    std::unique_lock lock{shard, std::adopt_lock};
    for (Added added = Added::TryAgain; added == Added::TryAgain;) {
      if (!lock) lock.lock();
      KeyEntry entry = shard.open(key, now, [this] { return clock.now(); });
      if (!takesAsItIs(entry, policy)) break;
      const auto result = take(entry.meter);
      table.countCall(shard);
      if (entry.held != nullptr || !entry.meter.changed() || (added = add(key, entry, lock)) == Added::Yes) {
        lock.unlock();
        tables.tidy(table, now);
        return result;
      }
    }
    if (lock) lock.unlock();
    return otherwise();
  }

  /// Stores a new key, unless it is at rest. In a full table it unlocks, and makes room for another try.
  RATEKIT_DETAIL_NOINLINE Added add(Hashed<K> key, KeyEntry& entry, std::unique_lock<Shard<K>>& lock) {
    if (entry.isAtRest()) return Added::Yes;
    KeyTable<K>& table = tables.own();
    if (!table.takeRoom()) {
      const Share share = entry.share();
      lock.unlock();
      const bool evicts = table.options().whenFull == WhenFull::Evict;
      return evicts && table.makeRoom(key.hash, share, entry.meter.clock()) ? Added::TryAgain : Added::No;
    }
    OnExit giveUpRoom{[&] { table.releaseRoom(); }};
    lock.mutex()->keep(key, entry, Allowance::of(entry.settings));
    giveUpRoom.dismiss();
    return Added::Yes;
  }

  bool applyAlone(Operation& operation) override {
    if (operation.verb != Verb::Take || operation.terms != nullptr || operation.receipt != nullptr) return false;
    const auto take = [&](auto& meter) {
      operation.booking = {};
      judge(meter, operation);
      if (!operation.isRefused()) commitTake(meter, operation);
      return true;
    };
    return takeDirectly(fromKeyRef<K>(operation.key), operation.policy, take, [&] {
      operation.booking = {};
      return false;
    });
  }

  Time readClock(const Operation& /*operation*/) override { return clock.now(); }
  void lock(const Operation& operation) noexcept override { shardOf(operation).lock(); }
  void unlock(const Operation& operation) noexcept override { shardOf(operation).unlock(); }

  /// A `setPolicy` since the operation was located may have made its policy that of another limit. Then that one holds.
  static const AnySettings& policyFor(const Operation& operation, const KeyEntry& entry) noexcept {
    if (operation.policy == nullptr) return entry.own;
    const AnySettings& brought = PolicyAccess::settings(*operation.policy);
    return brought.sharesUsageWith(entry.own) ? brought : entry.own;
  }

  RATEKIT_DETAIL_HOT void judgeLocked(Operation& operation) override {
    Shard<K>& shard = shardOf(operation);
    operation.notes.isInvalid = !isValidKey<K>(keyOf(operation).key);
    if (operation.notes.isInvalid) {
      const Count limit = operation.policy != nullptr ? operation.policy->capacity() : shard.policy().numbers.capacity;
      return refuse(operation, {false, Reason::Invalid, limit, 0, never});
    }
    if (!operation.onlyLooks()) tableOf(operation).countCall(shard);
    KeyEntry entry = shard.open(keyOf(operation), operation.asOf(), [&] {
      if (operation.terms == nullptr) operation.notes.now = clock.now();
      return operation.asOf();
    });
    const Allowance before = Allowance::of(entry.settings);
    entry.settings = policyFor(operation, entry);
    if (entry.held == nullptr || Allowance::of(entry.settings) == before) {
      judge(entry.meter, operation);
    } else {
      judgeChangeOfPolicy(operation, entry, before);
    }

    const bool records = operation.isRequest()
                             ? !operation.isRefused() && operation.result.amount > 0
                             : (operation.verb == Verb::Charge && operation.n > 0) || operation.span > 0;
    operation.notes.needsRoom = entry.held == nullptr && records && entry.meter.limit() != unlimited;
    if (!operation.notes.needsRoom || operation.notes.hasRoom) return;
    operation.notes.limit = entry.meter.limit();
    if (operation.onlyLooks()) {
      operation.notes.needsRoom = !tableOf(operation).hasRoom();
    } else {
      operation.notes.hasRoom = tableOf(operation).takeRoom();
    }
  }

  /// A faster rate is kept even if the call is refused. Otherwise the state is left as it was.
  RATEKIT_DETAIL_NOINLINE static void judgeChangeOfPolicy(Operation& operation, KeyEntry& entry, Allowance before) {
    const bool isFaster = entry.settings.isBucket() && entry.settings.numbers.count > before.count;
    std::optional<AnyState> unchanged;
    if (entry.settings.isBucket()) unchanged = entry.state();
    judgeUnderCallPolicy(entry.meter, entry.settings, before.count, operation);
    if (isFaster && !operation.onlyLooks()) {
      if (entry.overrides != nullptr && entry.overrides->ledger != nullptr)
        entry.overrides->ledger->noteRate(entry.meter.drainRate());
      shardOf(operation).keep(keyOf(operation), entry, Allowance::of(entry.settings));
    } else if (unchanged) {
      entry.state() = std::move(*unchanged);
    }
  }

  RATEKIT_DETAIL_HOT void commitLocked(Operation& operation) override {
    if (operation.notes.isInvalid) return;
    Shard<K>& shard = shardOf(operation);
    if (operation.verb == Verb::Take && Ledger::concerns(operation)) openLedger(operation);
    KeyEntry entry = shard.open(keyOf(operation), operation.asOf());
    Ledger* ledger = entry.overrides != nullptr ? entry.overrides->ledger : nullptr;
    const Allowance before = Allowance::of(entry.settings);
    entry.settings = policyFor(operation, entry);
    Allowance after = Allowance::of(entry.settings);
    if (entry.held != nullptr && after != before) {
      if (!judgeUnderCallPolicy(entry.meter, entry.settings, before.count, operation)) after = before;
      // The one step that can fail comes before the take.
      if (after != before) shard.keep(keyOf(operation), entry, after);
    }
    commit(entry.meter, operation, ledger);
    if (!entry.meter.changed() || (entry.held == nullptr && !operation.notes.needsRoom)) return;
    if (entry.held == nullptr || operation.verb != Verb::Take) {
      // Bounds go by the allowance that the key is left with.
      entry.settings.numbers.capacity = after.capacity;
      entry.settings.numbers.count = after.count;
      entry.overrides = shard.findOverrides(keyOf(operation));
      shard.keep(keyOf(operation), entry, after);
    }
    if (entry.held == nullptr) operation.notes.hasRoom = false;
  }

  bool makeRoom(Operation& operation) override {
    KeyTable<K>& table = tableOf(operation);
    const Count limit = operation.notes.limit;
    const Share share{operation.isRequest() ? operation.result.amount
                      : operation.span > 0  ? limit
                                            : operation.n,
                      limit};
    const Time now = operation.notes.now;
    if (operation.onlyLooks() && table.couldMakeRoom(operation.location.hash, share, now)) return true;
    while (!operation.onlyLooks() && table.makeRoom(operation.location.hash, share, now)) {
      operation.notes.hasRoom = table.takeRoom();
      if (operation.notes.hasRoom) return true;
    }
    refuse(operation, table.tableFull(limit, now));
    return false;
  }

  void finish(Operation& operation) noexcept override {
    if (std::exchange(operation.notes.hasRoom, false)) tableOf(operation).releaseRoom();
    if (!operation.onlyLooks()) tables.tidy(tableOf(operation), operation.notes.now);
  }

  std::mutex reconfiguring_;
};

}  // namespace ratekit::detail
