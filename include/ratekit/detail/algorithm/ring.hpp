#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include <ratekit/detail/vocabulary/config.hpp>

namespace ratekit::detail {

/// A queue with indexing. Unlike std::deque, it allocates nothing while empty or while its length holds steady.
template <class T>
class Ring {
 public:
  Ring() = default;
  Ring(const Ring&) = default;
  Ring(Ring&& other) noexcept { swap(other); }
  Ring& operator=(Ring other) noexcept {
    swap(other);
    return *this;
  }
  ~Ring() = default;

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  T& operator[](std::size_t i) noexcept { return slots_[(first_ + i) & mask_]; }
  const T& operator[](std::size_t i) const noexcept { return slots_[(first_ + i) & mask_]; }

  void pushBack(const T& item) {
    if (size_ == slots_.size() || (mask_ > keptSlots && size_ < mask_ / 8)) [[unlikely]] {
      fit();
    }
    (*this)[size_++] = item;
  }

  void dropFront(std::size_t count) noexcept {
    first_ += count;
    size_ -= count;
  }

  void dropBack(std::size_t count) noexcept { size_ -= count; }

 private:
  static constexpr std::size_t keptSlots = 64;
  static constexpr std::size_t mostIdleSlots = 65'536;

  /// Grows when full, and shrinks when mostly empty. So that the next burst finds its room, all but a very large one
  /// first stays mostly empty for as many pushes as it has slots.
  RATEKIT_DETAIL_NOINLINE void fit() {
    if (size_ < slots_.size() && mask_ < mostIdleSlots) {
      sparsePushes_ = size_ + 1 < mask_ / 8 ? sparsePushes_ + 1 : 0;
      if (sparsePushes_ <= mask_) return;
    }
    sparsePushes_ = 0;
    std::size_t capacity = mask_ > keptSlots ? keptSlots : 2;
    while (capacity < 2 * size_) capacity *= 2;

    std::vector<T> slots(capacity);
    for (std::size_t i = 0; i < size_; ++i) slots[i] = (*this)[i];
    slots_.swap(slots);
    first_ = 0;
    mask_ = capacity - 1;
  }

  void swap(Ring& other) noexcept {
    slots_.swap(other.slots_);
    std::swap(mask_, other.mask_);
    std::swap(first_, other.first_);
    std::swap(size_, other.size_);
  }

  std::vector<T> slots_;  // a power of two of them
  std::size_t mask_ = 0;
  std::size_t first_ = 0;
  std::size_t size_ = 0;
  std::size_t sparsePushes_ = 0;
};

}  // namespace ratekit::detail
