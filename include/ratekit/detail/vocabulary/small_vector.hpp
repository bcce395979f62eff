#pragma once

#include <concepts>
#include <cstddef>
#include <iterator>
#include <memory>
#include <new>
#include <span>
#include <utility>
#include <vector>

#include <ratekit/detail/vocabulary/config.hpp>

namespace ratekit::detail {

/// A list that needs no heap while it has at most `inPlace` items. It stays where it was made.
template <class T, std::size_t inPlace>
class SmallVector {
 public:
  SmallVector() noexcept {}  // NOLINT(modernize-use-equals-default): that would be deleted, because of the union
  SmallVector(const SmallVector&) = delete;
  SmallVector& operator=(const SmallVector&) = delete;
  ~SmallVector() { std::destroy_n(near_, nearSize_); }

  /// Adds what `make()` returns, made in place: moving what was just written costs more than writing it.
  T& addMade(std::invocable auto make) {
    if (nearSize_ == inPlace) [[unlikely]] {
      return addFar(make());
    }
    T& made = *::new (near_ + nearSize_) T(make());
    ++nearSize_;
    return made;
  }

  T& add(const T& item) {
    return addMade([&] { return item; });
  }

  [[nodiscard]] std::span<T> items() noexcept { return far_.empty() ? std::span<T>{near_, nearSize_} : far_; }

 private:
  RATEKIT_DETAIL_NOINLINE T& addFar(T item) {
    if (far_.empty()) far_.assign(std::make_move_iterator(near_), std::make_move_iterator(near_ + nearSize_));
    return far_.emplace_back(std::move(item));
  }

  union {
    T near_[inPlace];  // NOLINT(*-avoid-c-arrays, readability-identifier-naming): its items come to life one by one
  };
  std::size_t nearSize_ = 0;
  std::vector<T> far_;
};

}  // namespace ratekit::detail
