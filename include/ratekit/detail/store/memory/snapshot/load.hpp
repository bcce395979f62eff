#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ratekit/detail/store/memory/keyed_store.hpp>
#include <ratekit/detail/store/memory/snapshot/records.hpp>

namespace ratekit::detail::snapshot {

/// Adds a snapshot's content to a keyed store that may be in use. It goes through the content once to find any cause
/// for refusal, and only then a second time to change the store. It locks a shard for one key at a time.
template <StringIntegerOrEnum K, ClockLike Clock>
class Loader {
 public:
  Loader(KeyedStore<K, Clock>& store, std::string_view content) : store_{store}, firstTable_{content} {
    const Header header = firstTable_.header();
    if (header.keyType != keyTypeOf<K>) {
      fail("the snapshot has another key type: ", describeKeyType(header.keyType).c_str(), "; expected ",
           describeKeyType(keyTypeOf<K>).c_str());
    }
    const ClockReading now = readClocks(store.clock);
    shift_ = shiftBetween(header.savedAt, now);
    allowsCalendar_ = header.savedAt.countsFrom1970 && now.countsFrom1970;
  }

  /// Calls `wake(line, policyChanged)`, with no lock held, for each awaited key that gets a policy or a block.
  template <std::invocable<Line&, bool> Wake>
  void load(Wake wake) {
    survey();
    if (findOverfull() != nullptr) {
      store_.tables.forEach([this](KeyTable<K>& table) { table.sweepAll(shift_.to); });
      survey();
    }
    if (const SavedTable* saved = findOverfull()) {
      fail("the snapshot needs room for ", static_cast<std::int64_t>(saved->held + saved->newKeys),
           " keys, but maxKeys is ", static_cast<std::int64_t>(maxKeys()), "; raise it");
    }
    restore(wake);
  }

 private:
  static constexpr std::size_t prefetchDistance = 8;

  struct SavedTable {
    AnySettings policy;
    KeyTable<K>* table = nullptr;  // null while the store has none for it
    std::size_t held = 0;
    std::size_t newKeys = 0;   // those in use that the table lacks
    std::size_t reserved = 0;  // room that was taken for them, and is not yet filled
  };

  [[nodiscard]] std::size_t maxKeys() const noexcept { return store_.tables.own().options().maxKeys; }

  [[nodiscard]] const SavedTable* findOverfull() const noexcept {
    for (const SavedTable& saved : tables_) {
      if (saved.newKeys > 0 && saved.held + saved.newKeys > maxKeys()) return &saved;
    }
    return nullptr;
  }

  /// Checks all of the content, and counts the room that it needs.
  void survey() {
    tables_.clear();
    hashes_.clear();
    Reader reader = firstTable_;
    do {
      SavedTable saved = surveyTable(reader.policy());
      for (KeyRecord<K> record; reader.record(saved.policy, record);) {
        if (record.hasOwnPolicy && !tables_.empty()) failDamaged("a key has a policy outside the first table");
        if (record.policy.kind == AlgorithmKind::CalendarWindow && !allowsCalendar_) {
          fail(
              "the snapshot holds a calendar, which needs a clock that counts from 1970; use "
              "std::chrono::system_clock");
        }
        const Hashed<K> key = store_.tables.hashed(record.key);
        hashes_.push_back(key.hash);
        if (bringToPresent(record) && (saved.held == 0 || !holds(*saved.table, key))) ++saved.newKeys;
      }
      tables_.push_back(saved);
    } while (!reader.isAtEnd());
  }

  SavedTable surveyTable(const AnySettings& policy) {
    KeyTable<K>* found = &store_.tables.own();
    if (tables_.empty()) {
      requireSameLimit(policy, found->policy());
    } else {
      for (std::size_t i = 1; i < tables_.size(); ++i) {
        if (tables_[i].policy.sharesUsageWith(policy)) failDamaged("a table comes twice");
      }
      found = nullptr;
      store_.tables.forEach([&](KeyTable<K>& table) {
        if (&table != &store_.tables.own() && table.policy().sharesUsageWith(policy)) found = &table;
      });
    }
    return {policy, found, found != nullptr ? found->size() : 0};
  }

  static void requireSameLimit(const AnySettings& saved, const AnySettings& own) {
    if (saved.sharesUsageWith(own)) return;
    const bool isSamePeriod = saved.numbers.period == own.numbers.period;
    const char* periodOrAnchor = isSamePeriod ? "anchor" : "period";
    fail("the snapshot has another ", saved.kind != own.kind ? "algorithm" : periodOrAnchor, ": \"",
         PolicyAccess::policy(saved).toString().c_str(), "\"; the limiter has \"",
         PolicyAccess::policy(own).toString().c_str(), "\"");
  }

  bool holds(KeyTable<K>& table, Hashed<K> key) {
    Shard<K>& shard = table.shardOf(key.hash);
    const Locked locked{shard};
    return shard.open(key, shift_.to).held != nullptr;
  }

  /// Puts a record on the store's clock, and returns whether it is still in use.
  bool bringToPresent(KeyRecord<K>& record) const {
    if (!record.isInUse) return false;
    if (shift_.moves()) moveEpoch(record.settings, record.state, record.blockedUntil, shift_);
    return isInUse(record.settings, record.state, record.blockedUntil, shift_.to);
  }

  template <class Wake>
  void restore(Wake& wake) {
    for (SavedTable& saved : tables_) {
      if (saved.newKeys == 0) continue;
      if (saved.table == nullptr) saved.table = &store_.tables.other(saved.policy);
      saved.table->expect(saved.newKeys);
    }
    // The room is taken at once, so that keys which arrive during the load cannot fill it.
    const OnExit releaseUnfilled{[this] {
      for (const SavedTable& saved : tables_) {
        if (saved.reserved > 0) saved.table->releaseRoom(saved.reserved);
      }
    }};
    for (SavedTable& saved : tables_) {
      saved.reserved = saved.newKeys;
      if (saved.reserved > 0) saved.table->forceRoom(saved.reserved);
    }
    Reader reader = firstTable_;
    std::size_t index = 0;
    for (SavedTable& saved : tables_) {
      reader.policy();
      for (KeyRecord<K> record; reader.record(saved.policy, record); ++index) {
        record.isInUse = bringToPresent(record);
        if (!record.isInUse && !record.hasOwnPolicy) continue;
        const std::uint64_t ahead = hashes_[least(index + prefetchDistance, hashes_.size() - 1)];
        saved.table->shardOf(ahead).prefetch(ahead);
        restoreKey(saved, {record.key, hashes_[index]}, record, wake);
      }
    }
  }

  template <class Wake>
  void restoreKey(SavedTable& saved, Hashed<K> key, KeyRecord<K>& record, Wake& wake) {
    Shard<K>& shard = saved.table->shardOf(key.hash);
    std::weak_ptr<Line> line;
    bool getsPolicy = false;
    {
      const Locked locked{shard};
      const KeyOverrides* overrides = shard.findOverrides(key);
      if (overrides != nullptr) line = overrides->line;
      getsPolicy = record.hasOwnPolicy && (overrides == nullptr || !overrides->policy);
      if (getsPolicy) shard.setPolicy(key, record.policy, store_.clock.now());
      if (record.isInUse) restoreUsage(saved, shard, key, record);
    }
    if (!getsPolicy && record.blockedUntil <= shift_.to) return;
    if (const std::shared_ptr<Line> awaited = line.lock()) wake(*awaited, getsPolicy);
  }

  /// The shard is locked.
  void restoreUsage(SavedTable& saved, Shard<K>& shard, Hashed<K> key, KeyRecord<K>& record) {
    KeyEntry entry = shard.open(key, shift_.to, [this] { return store_.clock.now(); });
    if (entry.own.kind == AlgorithmKind::Unlimited) return;
    const Time now = entry.meter.clock();
    if (!record.settings.sharesUsageWith(entry.own)) {
      AnyAlgorithm::convert(record.settings, entry.own, record.state, most(now, record.state.time));
      record.settings = entry.own;
    } else if (saved.table == &store_.tables.own()) {
      adoptAllowance(record, entry.own, now);
    }

    // Open tickets count on the rate that the key has.
    const bool hasTickets = entry.overrides != nullptr && entry.overrides->ledger != nullptr;
    if (entry.held != nullptr && (hasTickets || !entry.isAtRest())) {
      addUsage(entry, record);
    } else {
      entry.settings = record.settings;
      entry.state() = std::move(record.state);
      entry.blockedUntil = record.blockedUntil;
    }
    entry.meter.setClock(now);
    shard.keep(key, entry, Allowance::of(entry.settings));
    if (entry.held != nullptr) return;
    if (saved.reserved > 0) {
      --saved.reserved;
    } else {
      saved.table->forceRoom(1);  // the survey found the key held, and it was forgotten since
    }
  }

  /// A key that followed its own policy takes on that policy's present count and capacity, and keeps all its usage.
  static void adoptAllowance(KeyRecord<K>& record, const AnySettings& own, Time now) {
    const Allowance saved = Allowance::of(record.settings);
    if (saved != Allowance::of(record.policy) || saved == Allowance::of(own)) return;
    fadeTo(record.settings, record.state, now);
    // At a much slower rate, usage far above the new capacity would lock the key out for many periods.
    const bool keepsRate = own.isBucket() && own.numbers.count < saved.count &&
                           !AnyAlgorithm::fits(own, record.state, record.state.time, 0);
    if (!keepsRate) record.settings = own;
  }

  static void addUsage(KeyEntry& entry, KeyRecord<K>& record) {
    const Time now = entry.meter.clock();
    fadeTo(record.settings, record.state, now);
    fadeTo(entry.settings, entry.state(), now);
    const Time savedTime = record.state.time;
    entry.state() = sumOf(entry.settings, entry.state(), std::move(record.state));
    entry.blockedUntil = most(keepBlock(entry.blockedUntil, entry.meter.now(), entry.state()),
                              keepBlock(record.blockedUntil, savedTime, entry.state()));
  }

  KeyedStore<K, Clock>& store_;
  Reader firstTable_;
  EpochShift shift_;
  bool allowsCalendar_ = false;
  std::vector<SavedTable> tables_;     // the first is the store's own
  std::vector<std::uint64_t> hashes_;  // of all records, so that the slots of those ahead can be fetched early
};

}  // namespace ratekit::detail::snapshot
