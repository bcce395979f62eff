#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include <ratekit/detail/keyed/shard.hpp>

namespace ratekit::detail {

/// Changes the policy of one key, or the default, in a locked shard. Usage stays in the limit in which it was taken. If
/// an allocation fails, no usage is lost.
template <KeyLike K>
class PolicyChange {
  using Slot = typename Shard<K>::Slot;

 public:
  PolicyChange(Shard<K>& shard, Time now) noexcept : shard_{shard}, now_{now} {}

  /// Gives a key a policy of its own, or with none the default.
  void setPolicy(Hashed<K> key, const std::optional<AnySettings>& own) {
    const AnySettings next = own.value_or(shard_.policy());
    shard_.changeOverrides(key, [&](KeyOverrides& overrides) {
      KeyEntry entry = shard_.open(key, nullptr, now_);
      if (entry.held != nullptr) convert(key, entry, next);
      overrides.policy = own;
    });
    if (next.kind == AlgorithmKind::Unlimited) shard_.unblock(key);
  }

  /// Changes the default, and converts the usage of the keys that have no policy of their own.
  void reconfigure(const AnySettings& next) {
    const AnySettings old = shard_.policy();
    LimitKeys<K>& target = shard_.openLimit(next);
    setStandard(target, next);
    shard_.own_.states.forEach([&](Slot& slot) {
      KeyEntry entry = shard_.entryOf(shard_.own_, slot, now_);
      const bool hasOwnPolicy = entry.overrides != nullptr && entry.overrides->policy;
      // Within one limit, a key that was last charged under a plan stays as it is.
      const bool keepsPlan = &target == &shard_.own_ && Allowance::of(entry.settings) != Allowance::of(old);
      if (!hasOwnPolicy && !keepsPlan) convert(shard_.hashed(slot), entry, next);
    });
    if (&target != &shard_.own_) makeOwn(target);
    if (next.kind != AlgorithmKind::Unlimited) return;
    const auto isEmptied = [](auto& slot) {
      if (!slot.value.policy) slot.value.blockedUntil = longAgo;
      return slot.value.isEmpty();
    };
    shard_.overrides_.eraseIf(isEmptied, shard_.hasher());
    shard_.noteExceptions();
    shard_.forEachLimit([this](LimitKeys<K>& limit) { shard_.lowerBounds(limit, longAgo, longAgo); });
  }

  /// Changes the default and no usage, as if every call from now on brought `next`.
  void adopt(const AnySettings& next) {
    LimitKeys<K>& target = shard_.openLimit(next);
    setStandard(target, next);
    if (&target != &shard_.own_) makeOwn(target);
  }

 private:
  /// Converts a key's usage to `next`. In another limit it is a copy, which only replaces a smaller usage.
  void convert(Hashed<K> key, KeyEntry& entry, const AnySettings& next) {
    AnyState state = entry.state();  // a copy, since converting may fail to allocate
    AnyAlgorithm::convert(entry.settings, next, state, entry.meter.now());
    Time unblocked = longAgo;
    const AnyMeter carried{next, state, unblocked, now_};
    const bool isSameLimit = next.sharesUsageWith(entry.settings);
    if (isSameLimit || carried.used() > 0) {
      KeyEntry target = shard_.open(key, &next, now_);
      if (isSameLimit || weightOf(target.meter) < weightOf(carried)) replace(key, target, std::move(state));
      dropLedger(key, next);
    }
    dropLedger(key, entry.settings);
    if (!isSameLimit) shard_.noteBounds(shard_.openLimit(entry.settings), entry);  // waiters no longer keep it there
  }

  static auto weightOf(const AnyMeter& meter) noexcept {
    const Usage usage = meter.usage();
    return std::tuple{usage.used, meter.level().high, meter.level().low, usage.resetAfter};
  }

  /// It takes no account of `maxKeys`, since usage must not be lost.
  void replace(Hashed<K> key, KeyEntry& target, AnyState state) {
    const AnySettings before = std::exchange(target.settings, target.policy);
    std::swap(target.state(), state);
    target.meter.setClock(now_);
    OnExit undo{[&] {
      std::swap(target.state(), state);
      target.settings = before;
    }};
    shard_.keepUsage(key, target);
    undo.dismiss();
    if (target.held == nullptr) shard_.openLimit(target.settings).room->add(1);
  }

  void dropLedger(Hashed<K> key, const AnySettings& in) {
    LimitKeys<K>& limit = shard_.openLimit(in);
    if (limit.notes.findRare(key) != nullptr)
      shard_.changeNotes(limit, key, [](UsageNotes& notes) { notes.dropLedger(); });
  }

  /// Each key stays charged under the allowance that it has, until its next call.
  void setStandard(LimitKeys<K>& limit, const AnySettings& next) {
    const Allowance old = Allowance::of(limit.standard);
    if (old != Allowance::of(next) && limit.states.size() > 0) {
      const unsigned tag = tagFor(old);
      limit.states.forEach([&](Slot& slot) {
        if (const unsigned earlier = slot.value.tag(); earlier != 0) {
          if (shard_.others_->earlierStandards[earlier - 1] == Allowance::of(next)) slot.value.setTag(0);
          return;
        }
        slot.value.setTag(tag);
        if (tag != 0) return;
        shard_.changeNotes(limit, shard_.hashed(slot),
                           [&](UsageNotes& notes) { notes.chargedUnder = notes.chargedUnder.value_or(old); });
      });
    }
    limit.standard = next;
  }

  /// A tag that stands for `allowance`, or 0 if states still have all that there are.
  unsigned tagFor(Allowance allowance) {
    std::vector<Allowance>& known = shard_.others().earlierStandards;
    auto index = static_cast<std::size_t>(std::find(known.begin(), known.end(), allowance) - known.begin());
    if (index == AnyState::lastTag) {
      std::array<bool, AnyState::lastTag + 1> isUsed{};
      shard_.forEachLimit([&](LimitKeys<K>& limit) {
        limit.states.forEach([&](const Slot& slot) { isUsed[slot.value.tag()] = true; });
      });
      index = static_cast<std::size_t>(std::find(isUsed.begin() + 1, isUsed.end(), false) - isUsed.begin()) - 1;
      if (index == AnyState::lastTag) return 0;
    }
    known.resize(most(known.size(), index + 1));
    known[index] = allowance;
    return static_cast<unsigned>(index + 1);
  }

  /// Has one of the other limits change places with the shard's own.
  void makeOwn(LimitKeys<K>& target) {
    auto& limits = shard_.others().limits;
    const LimitId from = LimitId::of(shard_.policy());
    const LimitId to = LimitId::of(target.standard);
    auto& left = limits.insert(shard_.hashed(from), nullptr, shard_.hasher());
    auto& taken = *limits.findRare(shard_.hashed(to));
    shard_.own_.swap(target);
    left.value = std::move(taken.value);
    if (target.states.size() == 0) shard_.lowerBounds(target, longAgo, forever);
    limits.erase(taken, shard_.hasher());
    shard_.noteExceptions();
  }

  Shard<K>& shard_;
  Time now_;
};

}  // namespace ratekit::detail
