#pragma once

#include <memory>
#include <optional>

#include <ratekit/detail/algorithm/any_algorithm.hpp>
#include <ratekit/detail/store/ledger.hpp>
#include <ratekit/detail/store/line.hpp>
#include <ratekit/detail/vocabulary/share.hpp>

namespace ratekit::detail {

/// The two numbers in which policies that share their usage differ.
struct Allowance {
  Count capacity;
  Count count;

  static Allowance of(const AnySettings& settings) noexcept {
    return {settings.numbers.capacity, settings.numbers.count};
  }
  friend bool operator==(Allowance, Allowance) = default;
};

/// What few keys have. It has a table of its own, so that the many need only a key and 24 bytes.
struct KeyOverrides {
  std::optional<AnySettings> policy;      // from `setPolicy`
  std::optional<Allowance> chargedUnder;  // a policy that came with a call, while its usage counts
  Time blockedUntil = longAgo;
  std::weak_ptr<Line> line;  // while someone waits, the key is neither forgotten nor evicted
  // While it has open tickets. Under the lock the plain pointer is used, since a ledger that ends takes that lock.
  std::weak_ptr<Ledger> sharedLedger;
  Ledger* ledger = nullptr;

  [[nodiscard]] bool isEmpty() const noexcept {
    return !policy && !chargedUnder && blockedUntil == longAgo && line.expired() && ledger == nullptr;
  }

  /// Drops what describes usage that is gone, or has been converted to another policy.
  void forgetCharges() noexcept {
    chargedUnder.reset();
    if (ledger != nullptr) ledger->cancelAll();
  }
};

/// One key's limit at one instant, whether or not the key is held. Its shard is locked.
class KeyEntry {
 public:
  /// The meter starts out with the policy that the key was last charged under.
  KeyEntry(const AnySettings& standard, AnyState* found, KeyOverrides* foundOverrides, Time clock)
      : held{found},
        overrides{foundOverrides},
        own{overrides != nullptr && overrides->policy ? *overrides->policy : standard},
        settings{own},
        fresh{clock},
        blockedUntil{overrides != nullptr ? overrides->blockedUntil : longAgo},
        meter{settings, state(), blockedUntil, clock} {
    if (overrides != nullptr && overrides->chargedUnder) [[unlikely]] {
      settings.numbers.capacity = overrides->chargedUnder->capacity;
      settings.numbers.count = overrides->chargedUnder->count;
    }
  }
  KeyEntry(const KeyEntry&) = delete;
  KeyEntry& operator=(const KeyEntry&) = delete;
  ~KeyEntry() = default;

  [[nodiscard]] AnyState& state() noexcept { return held != nullptr ? *held : fresh; }
  [[nodiscard]] bool isAtRest() const noexcept { return meter.untilUsed(0) == 0; }
  [[nodiscard]] bool isAwaited() const noexcept { return overrides != nullptr && !overrides->line.expired(); }
  [[nodiscard]] Share share() const noexcept { return {meter.limit() - meter.available(), meter.limit()}; }

  [[nodiscard]] Time restsAt() const noexcept { return after(meter.clock(), meter.untilUsed(0)); }
  /// A key that has used over half its limit is not evicted: that would let it have the limit twice.
  [[nodiscard]] Time evictableAt() const noexcept { return after(meter.clock(), meter.untilUsed(meter.limit() / 2)); }

  AnyState* held;
  KeyOverrides* overrides;
  const AnySettings& own;  // the policy of calls that bring none
  AnySettings settings;
  AnyState fresh;
  Time blockedUntil;
  AnyMeter meter;
};

}  // namespace ratekit::detail
