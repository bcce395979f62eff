#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include <ratekit/store/plain_cell.hpp>
#include <ratekit/store/version_lock.hpp>

namespace ratekit::detail {

inline constexpr std::size_t cacheLine = 64;

/// A cell for records that own memory: every verb takes the lock.
template <Algorithm A>
class LockedCell : public PlainCell<A> {
 public:
  using PlainCell<A>::PlainCell;
  LockedCell(LockedCell&& other) noexcept : PlainCell<A>{std::move(other)} {}
  LockedCell& operator=(LockedCell&& other) noexcept {
    if (this != &other) PlainCell<A>::operator=(std::move(other));
    return *this;
  }
  ~LockedCell() = default;

  template <class Verb>
  RATEKIT_DETAIL_INLINE auto apply(Time clock, Verb verb) {
    const Locked locked{lock_};
    return PlainCell<A>::apply(clock, verb);
  }

  void lock() noexcept { lock_.lock(); }
  void unlock() noexcept { lock_.unlock(); }

 private:
  VersionLock lock_;
};

/// A cell for flat records, held as atomic words under a version. A verb runs on a copy. If it changed nothing, no
/// shared memory is written; if it did, one compare-and-swap claims the version that the copy was read under.
template <Algorithm A>
class alignas(cacheLine) OptimisticCell {
 public:
  explicit OptimisticCell(const Record<A>& record) noexcept { store(record, allWords); }
  OptimisticCell(OptimisticCell&& other) noexcept : OptimisticCell{other.load(allWords)} {}
  OptimisticCell& operator=(OptimisticCell&& other) noexcept {
    store(other.load(allWords), allWords);
    return *this;
  }
  ~OptimisticCell() = default;

  template <class Verb>
  RATEKIT_DETAIL_INLINE auto apply(Time clock, Verb verb) {
    const std::uint64_t version = lock_.version();
    Record<A> record = load(allWords);
    if (!VersionLock::isHeld(version) && lock_.version() == version) [[likely]] {
      Meter<A> meter = record.meter(clock);
      auto result = verb(meter);
      if (!meter.changed()) return result;
      if (lock_.claim(version)) [[likely]] {
        store(record, stateWords);
        lock_.release(version);
        return result;
      }
    }
    return applyAfterCollision(clock, verb);
  }

  void lock() noexcept { lock_.lock(); }
  void unlock() noexcept { lock_.unlock(); }

  template <class Change>
  auto edit(Change change) {
    Record<A> record = load(allWords);
    auto result = change(record);
    store(record, allWords);
    return result;
  }

 private:
  static constexpr std::size_t wordCount = sizeof(Record<A>) / sizeof(std::uint64_t);
  static constexpr auto allWords = std::make_index_sequence<wordCount>{};
  static constexpr auto stateWords = std::make_index_sequence<offsetof(Record<A>, settings) / sizeof(std::uint64_t)>{};
  using Words = std::array<std::uint64_t, wordCount>;
  static_assert(std::has_unique_object_representations_v<Record<A>>, "a record has no padding");

  template <class Verb>
  RATEKIT_DETAIL_NOINLINE auto applyAfterCollision(Time clock, Verb verb) {
    for (Backoff backoff;;) {
      backoff.pause();
      const std::uint64_t version = lock_.version();
      Record<A> record = load(allWords);
      if (VersionLock::isHeld(version) || lock_.version() != version) continue;
      Meter<A> meter = record.meter(clock);
      auto result = verb(meter);
      if (!meter.changed()) return result;
      if (lock_.claim(version)) {
        store(record, stateWords);
        lock_.release(version);
        return result;
      }
    }
  }

  // Acquire and release on each word: whoever reads a new word then also sees that the version has moved.
  template <std::size_t... i>
  [[nodiscard]] RATEKIT_DETAIL_INLINE Record<A> load(std::index_sequence<i...> /*words*/) const noexcept {
    return std::bit_cast<Record<A>>(Words{words_[i].load(std::memory_order_acquire)...});
  }
  template <std::size_t... i>
  RATEKIT_DETAIL_INLINE void store(const Record<A>& record, std::index_sequence<i...> /*words*/) noexcept {
    const auto words = std::bit_cast<Words>(record);
    (words_[i].store(words[i], std::memory_order_release), ...);
  }

  VersionLock lock_;
  std::array<std::atomic<std::uint64_t>, wordCount> words_{};
};

template <Algorithm A>
using SharedCell = std::conditional_t<std::is_trivially_copyable_v<Record<A>>, OptimisticCell<A>, LockedCell<A>>;

}  // namespace ratekit::detail
