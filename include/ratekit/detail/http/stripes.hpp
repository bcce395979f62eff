#pragma once

#include <array>
#include <atomic>
#include <cstddef>

#include <ratekit/detail/store/shared_cell.hpp>

namespace ratekit::detail {

/// Several copies of what every request writes to, so that threads seldom write to the same cache line.
template <class T>
class Stripes {
 public:
  static constexpr std::size_t count = 16;

  struct alignas(cacheLine) Stripe : T {};

  /// The calling thread's, which other threads may share.
  [[nodiscard]] T& own() noexcept {
    static std::atomic<std::size_t> threads{0};
    thread_local const std::size_t index = threads++ % count;
    return stripes_[index];
  }

  [[nodiscard]] auto& all() noexcept { return stripes_; }

 private:
  std::array<Stripe, count> stripes_{};
};

}  // namespace ratekit::detail
