#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

#include <ratekit/detail/keyed/keyed_store.hpp>
#include <ratekit/detail/keyed/snapshot/records.hpp>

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

  /// Calls `wake(line, isNewPolicy)`, with no lock held, for each line of a key that gets a policy or a block.
  template <std::invocable<const KeyLine&, bool> Wake>
  void load(Wake wake) {
    survey();
    if (findOverfull() != nullptr) {
      table().sweepAll(shift_.to);
      survey();
    }
    if (const SavedTable* saved = findOverfull()) {
      fail("the snapshot needs room for ", static_cast<std::int64_t>(saved->held + saved->newKeys),
           " keys, but maxKeys is ", static_cast<std::int64_t>(table().options().maxKeys), "; raise it");
    }
    restore(wake);
  }

 private:
  static constexpr std::size_t prefetchDistance = 8;

  struct SavedTable {
    AnySettings policy;
    Rooms::Handle room;
    std::size_t held = room->size();
    std::size_t newKeys = 0;   // those in use that the limit lacks
    std::size_t reserved = 0;  // room that was taken for them, and is not yet filled
  };

  struct SavedPolicy {
    std::uint64_t hash;
    KeyView<K> key;
    AnySettings policy;

    bool operator<(const SavedPolicy& other) const noexcept { return hash < other.hash; }
  };

  [[nodiscard]] KeyTable<K>& table() const noexcept { return store_.table; }

  [[nodiscard]] const SavedTable* findOverfull() const noexcept {
    for (const SavedTable& saved : tables_) {
      if (saved.newKeys > 0 && saved.held + saved.newKeys > table().options().maxKeys) return &saved;
    }
    return nullptr;
  }

  /// Checks all of the content, and counts the room that it needs.
  void survey() {
    tables_.clear();
    hashes_.clear();
    policies_.clear();
    Reader reader = firstTable_;
    do {
      const AnySettings policy = reader.policy();
      if (tables_.empty()) requireSameLimit(policy, table().policy());
      SavedTable saved{policy, table().rooms().open(LimitId::of(policy))};
      for (KeyRecord<K> record; reader.record(policy, record);) surveyRecord(saved, record);
      tables_.push_back(std::move(saved));
    } while (!reader.isAtEnd());
    std::stable_sort(policies_.begin(), policies_.end());
  }

  void surveyRecord(SavedTable& saved, KeyRecord<K>& record) {
    if (record.hasOwnPolicy && !tables_.empty()) failDamaged("a key has a policy outside the first table");
    if (record.policy.kind == AlgorithmKind::CalendarWindow && !allowsCalendar_) {
      fail("the snapshot holds a calendar, which needs a clock that counts from 1970; use std::chrono::system_clock");
    }
    const Hashed<K> key = table().hashed(record.key);
    hashes_.push_back(key.hash);
    if (record.hasOwnPolicy) policies_.push_back({key.hash, record.key, record.policy});
    if (bringToPresent(record) && (saved.held == 0 || !holds(key, record.settings))) ++saved.newKeys;
  }

  static void requireSameLimit(const AnySettings& saved, const AnySettings& own) {
    if (saved.sharesUsageWith(own)) return;
    const bool isSamePeriod = saved.numbers.period == own.numbers.period;
    const char* periodOrAnchor = isSamePeriod ? "anchor" : "period";
    fail("the snapshot has another ", saved.kind != own.kind ? "algorithm" : periodOrAnchor, ": \"",
         PolicyAccess::policy(saved).toString().c_str(), "\"; the limiter has \"",
         PolicyAccess::policy(own).toString().c_str(), "\"");
  }

  bool holds(Hashed<K> key, const AnySettings& limit) {
    Shard<K>& shard = table().shardOf(key.hash);
    const Locked locked{shard};
    return shard.open(key, &limit, shift_.to).held != nullptr;
  }

  /// The policy that the key had of its own when it was saved, or else the default of that time.
  [[nodiscard]] const AnySettings& savedPolicyOf(Hashed<K> key) const {
    const auto [first, last] = std::equal_range(policies_.begin(), policies_.end(), SavedPolicy{key.hash, key.key, {}});
    const auto found = std::find_if(first, last, [&](const SavedPolicy& each) { return each.key == key.key; });
    return found != last ? found->policy : tables_.front().policy;
  }

  /// Puts a record on the store's clock, and returns whether it is still in use.
  bool bringToPresent(KeyRecord<K>& record) const {
    if (!record.isInUse) return false;
    if (shift_.moves()) moveEpoch(record.settings, record.state, record.blockedUntil, shift_);
    return isInUse(record.settings, record.state, record.blockedUntil, shift_.to);
  }

  template <class Wake>
  void restore(Wake& wake) {
    for (const SavedTable& saved : tables_) table().expect(saved.policy, saved.newKeys);
    // The room is taken at once, so that keys which arrive during the load cannot fill it.
    const OnExit releaseUnfilled{[this] {
      for (const SavedTable& saved : tables_) saved.room->release(saved.reserved);
    }};
    for (SavedTable& saved : tables_) saved.room->add(saved.reserved = saved.newKeys);

    // Policies go first, since setting one converts the usage that is there.
    for (const SavedPolicy& saved : policies_) restorePolicy(saved, wake);
    Reader reader = firstTable_;
    std::size_t index = 0;
    for (SavedTable& saved : tables_) {
      reader.policy();
      for (KeyRecord<K> record; reader.record(saved.policy, record); ++index) {
        if (!bringToPresent(record)) continue;
        const std::uint64_t ahead = hashes_[least(index + prefetchDistance, hashes_.size() - 1)];
        table().shardOf(ahead).prefetch(ahead);
        restoreUsage(saved, {record.key, hashes_[index]}, record, wake);
      }
    }
  }

  static std::forward_list<KeyLine> linesOf(const KeyOverrides* overrides) {
    return overrides != nullptr ? overrides->lines : std::forward_list<KeyLine>{};
  }

  template <class Wake>
  void restorePolicy(const SavedPolicy& saved, Wake& wake) {
    Shard<K>& shard = table().shardOf(saved.hash);
    std::unique_lock lock{shard};
    const KeyOverrides* overrides = shard.findOverrides({saved.key, saved.hash});
    if (overrides != nullptr && overrides->policy) return;
    const std::forward_list<KeyLine> lines = linesOf(overrides);
    PolicyChange<K>{shard, store_.clock.now()}.setPolicy({saved.key, saved.hash}, saved.policy);
    lock.unlock();
    for (const KeyLine& line : lines) wake(line, true);
  }

  template <class Wake>
  void restoreUsage(SavedTable& saved, Hashed<K> key, KeyRecord<K>& record, Wake& wake) {
    const AnySettings& was = record.hasOwnPolicy ? record.policy : savedPolicyOf(key);
    Shard<K>& shard = table().shardOf(key.hash);
    std::unique_lock lock{shard};
    const std::forward_list<KeyLine> lines =
        linesOf(record.blockedUntil > shift_.to ? shard.findOverrides(key) : nullptr);
    const AnySettings own = shard.policyOf(key);
    if (record.settings.sharesUsageWith(was) && was.sharesUsageWith(own)) {
      if (Allowance::of(record.settings) == Allowance::of(was)) adoptAllowance(record, own);
    } else if (record.settings.sharesUsageWith(was) && own.kind != AlgorithmKind::Unlimited) {
      KeyRecord<K> converted = record;
      converted.settings = own;
      AnyAlgorithm::convert(record.settings, own, converted.state, most(shift_.to, record.state.time));
      add(saved, shard, key, converted);
    }
    add(saved, shard, key, record);
    lock.unlock();
    for (const KeyLine& line : lines) wake(line, false);
  }

  /// The shard is locked.
  void add(SavedTable& saved, Shard<K>& shard, Hashed<K> key, KeyRecord<K>& record) {
    KeyEntry entry = shard.open(key, &record.settings, shift_.to, [this] { return store_.clock.now(); });
    const Time now = entry.meter.clock();
    // Open tickets count on the rate that the key has.
    if (entry.held != nullptr && (entry.ledger != nullptr || entry.meter.used() > 0)) {
      addUsage(entry, record);
    } else {
      entry.settings = record.settings;
      entry.state() = std::move(record.state);
      entry.blockedUntil = most(entry.blockedUntil, record.blockedUntil);
    }
    entry.meter.setClock(now);
    shard.keep(key, entry);
    if (entry.held != nullptr) return;
    if (saved.reserved > 0 && entry.settings.sharesUsageWith(saved.policy)) {
      --saved.reserved;
    } else {
      shard.openLimit(entry.settings).room->add(1);  // the survey found the key held, or counted it in another limit
    }
  }

  /// A key that followed its own policy takes on that policy's present count and capacity, and keeps all its usage.
  void adoptAllowance(KeyRecord<K>& record, const AnySettings& own) const {
    const Allowance saved = Allowance::of(record.settings);
    if (saved == Allowance::of(own)) return;
    fadeTo(record.settings, record.state, shift_.to);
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
  std::vector<SavedPolicy> policies_;  // by hash
  std::vector<std::uint64_t> hashes_;  // of all records, so that the slots of those ahead can be fetched early
};

}  // namespace ratekit::detail::snapshot
