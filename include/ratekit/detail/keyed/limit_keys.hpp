#pragma once

#include <utility>

#include <ratekit/detail/keyed/flat_map.hpp>
#include <ratekit/detail/keyed/key_entry.hpp>

namespace ratekit::detail {

/// The usage of one limit by the keys of one shard.
template <KeyLike K>
struct LimitKeys {
  using Slot = typename FlatMap<K, AnyState>::Slot;

  AnySettings standard{};  // what a state was last charged under, unless its notes or its tag say otherwise
  FlatMap<K, AnyState> states;
  FlatMap<K, UsageNotes> notes;
  // No key here can be forgotten, or evicted, before these times.
  Time restsAt = forever;
  Time evictableAt = forever;
  Rooms::Handle room;

  void swap(LimitKeys& other) noexcept {
    std::swap(standard, other.standard);
    states.swap(other.states);
    notes.swap(other.notes);
    std::swap(restsAt, other.restsAt);
    std::swap(evictableAt, other.evictableAt);
    room.swap(other.room);
  }
};

}  // namespace ratekit::detail
