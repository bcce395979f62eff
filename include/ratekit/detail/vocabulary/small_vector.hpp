#pragma once

#include <cstddef>
#include <iterator>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace ratekit::detail {

/// A list that needs no heap while it has at most `inPlace` items. It stays where it was made.
template <class T, std::size_t inPlace>
class SmallVector {
 public:
  SmallVector() noexcept {}  // NOLINT(modernize-use-equals-default): that would be deleted, because of the union
  SmallVector(const SmallVector&) = delete;
  SmallVector& operator=(const SmallVector&) = delete;
  ~SmallVector() { std::destroy_n(near_, nearSize_); }

  template <class... Arguments>
  T& emplaceBack(Arguments&&... arguments) {
    if (far_.empty() && nearSize_ < inPlace) {
      T& made = *std::construct_at(near_ + nearSize_, std::forward<Arguments>(arguments)...);
      ++nearSize_;
      return made;
    }
    if (far_.empty()) far_.assign(std::make_move_iterator(near_), std::make_move_iterator(near_ + nearSize_));
    return far_.emplace_back(std::forward<Arguments>(arguments)...);
  }

  [[nodiscard]] std::span<T> items() noexcept { return far_.empty() ? std::span<T>{near_, nearSize_} : far_; }

 private:
  union {
    T near_[inPlace];  // NOLINT(*-avoid-c-arrays, readability-identifier-naming): its items come to life one by one
  };
  std::size_t nearSize_ = 0;
  std::vector<T> far_;
};

}  // namespace ratekit::detail
