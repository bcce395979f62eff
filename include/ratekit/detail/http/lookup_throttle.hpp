#pragma once

#include <array>
#include <cstdint>
#include <mutex>

#include <ratekit/detail/store/version_lock.hpp>

namespace ratekit::detail {

/// Lets each key through once a second, in fixed memory. Thread-safe.
///
/// A key that finds no free slot is held back: were it to evict another, a flood from many keys would get through.
class LookupThrottle {
 public:
  bool tryPass(std::uint64_t hash, Time now) {
    Set& set = sets_[hash % sets_.size()];
    const std::lock_guard lock{set.lock};
    Slot* vacant = nullptr;
    for (Slot& slot : set.slots) {
      if (slot.heldUntil > now && slot.hash == hash) return false;
      if (slot.heldUntil <= now) vacant = &slot;
    }
    if (vacant != nullptr) *vacant = {hash, after(now, oneSecond)};
    return vacant != nullptr;
  }

 private:
  struct Slot {
    std::uint64_t hash = 0;
    Time heldUntil = longAgo;
  };
  struct Set {
    VersionLock lock;
    std::array<Slot, 8> slots;
  };

  std::array<Set, 256> sets_;
};

}  // namespace ratekit::detail
