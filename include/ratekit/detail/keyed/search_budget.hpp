#pragma once

#include <atomic>
#include <cstddef>

#include <ratekit/detail/vocabulary/units.hpp>

namespace ratekit::detail {

/// How many keys a full table may visit in search of room. Newcomers and time earn visits, so a flood pays a constant
/// for each key, and a table that is rarely asked searches thoroughly. Thread-safe; a race only blurs the count.
class SearchBudget {
 public:
  static constexpr std::ptrdiff_t mostSaved = 8192;
  static constexpr std::ptrdiff_t perNewcomer = 8;

  /// Counts a newcomer, and returns the balance, which may be a debt.
  std::ptrdiff_t earn(Time now) noexcept {
    const auto byTime = static_cast<std::ptrdiff_t>(
        least(until(earnedAt_.load(std::memory_order_relaxed), now) / nanosPerVisit, Nanos{1} << 24));
    if (byTime > 0) earnedAt_.store(now, std::memory_order_relaxed);
    const std::ptrdiff_t balance = least(balance_.load(std::memory_order_relaxed) + perNewcomer + byTime, mostSaved);
    balance_.store(balance, std::memory_order_relaxed);
    return balance;
  }

  void spend(std::size_t visits) noexcept {
    balance_.fetch_sub(static_cast<std::ptrdiff_t>(visits), std::memory_order_relaxed);
  }

 private:
  static constexpr Nanos nanosPerVisit = 4000;

  std::atomic<std::ptrdiff_t> balance_{0};
  std::atomic<Time> earnedAt_{longAgo};
};

}  // namespace ratekit::detail
