#pragma once

#include <cstdint>
#include <utility>

#include <ratekit/detail/algorithm/meter.hpp>

namespace ratekit::detail {

/// All there is to one limit.
template <Algorithm A>
struct Record {
  typename A::State state;
  Time blockedUntil;
  typename A::Settings settings;
  std::uint64_t epoch;  // counts resets and reconfigurations

  constexpr Meter<A> meter(Time clock) noexcept { return {settings, state, blockedUntil, clock, epoch}; }
};

/// A cell is where a single limiter's record lives. This one is for one thread, and shows what all cells offer.
template <Algorithm A>
class PlainCell {
 public:
  explicit PlainCell(Record<A> record) : record_{std::move(record)} {}

  /// Runs `verb(meter)` atomically. Other cells may run it more than once.
  template <class Verb>
  RATEKIT_DETAIL_INLINE auto apply(Time clock, Verb verb) {
    Meter<A> meter = record_.meter(clock);
    return verb(meter);
  }

  void lock() noexcept {}
  void unlock() noexcept {}

  /// Runs `change(record)` once. The caller holds the lock.
  template <class Change>
  auto edit(Change change) {
    return change(record_);
  }

 private:
  Record<A> record_;
};

/// `std::lock_guard`, which a build without threads does not have.
template <class Lockable>
class Locked {
 public:
  explicit Locked(Lockable& lockable) : lockable_{lockable} { lockable_.lock(); }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() { lockable_.unlock(); }

 private:
  Lockable& lockable_;
};

}  // namespace ratekit::detail
