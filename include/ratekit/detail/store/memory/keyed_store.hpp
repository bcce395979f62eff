#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include <ratekit/detail/store/call_policy.hpp>
#include <ratekit/detail/store/memory/direct_takes.hpp>
#include <ratekit/detail/store/memory/memory_store.hpp>
#include <ratekit/detail/store/store_counts.hpp>
#include <ratekit/policy.hpp>

namespace ratekit::detail {

/// The limits of a keyed limiter, for any operation.
template <KeyLike K, ClockLike Clock>
class KeyedStore final : public MemoryStore,
                         public DirectTakes<K, Clock>,
                         public std::enable_shared_from_this<KeyedStore<K, Clock>> {
 public:
  KeyedStore(const AnySettings& policy, Clock source, KeyedOptions options)
      : DirectTakes<K, Clock>{policy, std::move(source), options} {}

  using DirectTakes<K, Clock>::clock;
  using DirectTakes<K, Clock>::tables;

  bool takeJointly(JointTake& joint) override { return this->takePartIn(joint); }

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

 private:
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

  bool applyAlone(Operation& operation) override {
    if (operation.verb != Verb::Take || operation.terms != nullptr || operation.receipt != nullptr) return false;
    const auto take = [&](auto& meter) {
      operation.booking = {};
      judge(meter, operation);
      if (!operation.isRefused()) commitTake(meter, operation);
      return true;
    };
    return this->takeDirectly(fromKeyRef<K>(operation.key), operation.policy, take, [&] {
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
