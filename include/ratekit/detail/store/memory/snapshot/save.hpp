#pragma once

#include <cstddef>
#include <iosfwd>
#include <string>
#include <vector>

#include <ratekit/detail/store/memory/keyed_store.hpp>
#include <ratekit/detail/store/memory/snapshot/records.hpp>

namespace ratekit::detail::snapshot {

/// Writes a keyed store while it is in use. It locks a shard for a short step at a time, and never while it writes.
template <StringIntegerOrEnum K, class Traits>
class Saver {
 public:
  explicit Saver(std::basic_ostream<char, Traits>& out) : blocks_{out} { content_.reserve(2 * mostBlockBytes); }

  template <ClockLike Clock>
  void save(KeyedStore<K, Clock>& store) {
    const ClockReading reading = readClocks(store.clock);
    now_ = reading.own;
    putHeader(content_, {keyTypeOf<K>, reading});
    store.tables.forEach([this](KeyTable<K>& table) { saveTable(table); });
    blocks_.finish(content_);
  }

 private:
  /// A step ends once it has written so much, counting a few bytes for a key that needed none.
  static constexpr std::size_t bytesPerStep = 16'384;
  static constexpr std::size_t bytesPerVisit = 16;

  void saveTable(KeyTable<K>& table) {
    const AnySettings policy = table.policy();
    putPolicy(content_, policy);
    // A key may gain or lose its usage between the two scans, so a policy is written in both.
    scanShards(table, [&](Shard<K>& shard, ScanCursor& cursor, auto& isEnough) {
      shard.scanOverrides(cursor, [&](KeyView<K> key, const KeyOverrides& overrides) {
        if (overrides.policy) putKey<K>(content_, key, {&*overrides.policy}, false);
        return isEnough();
      });
    });
    scanShards(table, [&](Shard<K>& shard, ScanCursor& cursor, auto& isEnough) {
      shard.scanEntries(cursor, now_, [&](KeyView<K> key, const KeyEntry& entry) {
        if (isInUse(entry.settings, *entry.held, entry.blockedUntil, now_)) saveUsage(key, entry, policy);
        return isEnough();
      });
    });
    put<1>(content_, endOfTable);
  }

  /// The shards take turns. Taking one spin lock again at once would starve a call that waits for it.
  template <class Step>
  void scanShards(KeyTable<K>& table, Step step) {
    std::vector<ScanCursor> cursors(table.shards().size());
    for (std::size_t left = cursors.size(), i = 0; left > 0; i = (i + 1) % cursors.size()) {
      if (cursors[i].isDone()) continue;
      auto isEnough = [this, start = content_.size(), visits = std::size_t{0}]() mutable {
        return content_.size() - start + ++visits * bytesPerVisit >= bytesPerStep;
      };
      {
        const Locked locked{table.shards()[i]};
        step(table.shards()[i], cursors[i], isEnough);
      }
      if (cursors[i].isDone()) --left;
      blocks_.drain(content_);
    }
  }

  void saveUsage(KeyView<K> key, const KeyEntry& entry, const AnySettings& tablePolicy) {
    KeyFacts facts;
    if (entry.overrides != nullptr && entry.overrides->policy) facts.policy = &entry.own;
    if (entry.meter.blocked()) facts.blockedUntil = entry.blockedUntil;
    const AnySettings& policy = facts.policy != nullptr ? entry.own : tablePolicy;
    if (entry.settings.sharesUsageWith(policy)) {
      if (Allowance::of(entry.settings) != Allowance::of(policy)) facts.chargedUnder = Allowance::of(entry.settings);
      putKey<K>(content_, key, facts, true);
      putState(content_, policy, *entry.held, entry.meter.now());
    } else if (policy.kind != AlgorithmKind::Unlimited) {
      // A `reconfigure` is under way, and this shard is on the other side of it.
      AnyState converted = *entry.held;
      AnyAlgorithm::convert(entry.settings, policy, converted, entry.meter.now());
      putKey<K>(content_, key, facts, true);
      putState(content_, policy, converted, entry.meter.now());
    }
  }

  BlockWriter<Traits> blocks_;
  std::string content_;  // not yet written
  Time now_ = 0;
};

}  // namespace ratekit::detail::snapshot
