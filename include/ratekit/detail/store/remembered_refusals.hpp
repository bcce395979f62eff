#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ratekit/decision.hpp>
#include <ratekit/detail/store/memory/plain_cell.hpp>
#include <ratekit/detail/store/memory/version_lock.hpp>
#include <ratekit/keyed/key.hpp>
#include <ratekit/policy.hpp>

namespace ratekit::redis::detail {

using namespace ratekit::detail;

/// Recent refusals, in a fixed number of places: a key that loses its place merely asks Redis again. Thread-safe.
class RefusalCache {
 public:
  /// Returns the refusal of the same request if it still holds, and otherwise `ask()`.
  Decision decide(std::string_view key, const Policy& policy, Count n, Time now, std::invocable auto ask) {
    Slot& slot = slotOf(key);
    std::uint64_t generation = 0;
    {
      const Locked locked{slot.lock};
      const std::optional<Refusal>& known = slot.refusal;
      if (known && now >= known->at && now < known->end && known->n == n && known->key == key &&
          known->policy == policy) {
        return aged(known->decision, now - known->at);
      }
      generation = slot.generation;
    }
    const Decision decision = ask();
    if (decision.reason != Reason::Limited) return decision;
    // What never ends by itself ends by a reset, which we would otherwise never hear of.
    const Time end = after(now, decision.retryAfter == never ? 1'000'000'000 : decision.retryAfter.count());
    const Locked locked{slot.lock};
    if (slot.generation == generation) slot.refusal = {std::string{key}, policy, n, now, end, decision};
    return decision;
  }

  /// Also discards a refusal that is on its way.
  void forget(std::string_view key) {
    Slot& slot = slotOf(key);
    const Locked locked{slot.lock};
    slot.refusal.reset();
    ++slot.generation;
  }

 private:
  struct Refusal {
    std::string key;
    Policy policy;
    Count n;
    Time at;
    Time end;
    Decision decision;
  };

  struct Slot {
    VersionLock lock;
    std::uint64_t generation = 0;
    std::optional<Refusal> refusal;
  };

  static Decision aged(Decision decision, Nanos age) noexcept {
    if (decision.retryAfter != never) decision.retryAfter -= std::chrono::nanoseconds{age};
    if (decision.resetAfter != never) decision.resetAfter -= std::chrono::nanoseconds{age};
    return decision;
  }

  Slot& slotOf(std::string_view key) { return slots_[hasher_.hash<std::string>(key) % places]; }

  static constexpr std::size_t places = 4096;
  Hasher hasher_;
  std::vector<Slot> slots_{places};
};

}  // namespace ratekit::redis::detail
