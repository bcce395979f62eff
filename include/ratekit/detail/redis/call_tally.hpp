#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include <ratekit/detail/store/store_counts.hpp>

namespace ratekit::detail {

/// Counts a store's calls by how long they took. Thread-safe.
class CallTally {
 public:
  void add(std::chrono::nanoseconds time, bool hasFailed) noexcept {
    const auto& bounds = CallCounts::bounds;
    ++buckets_[static_cast<std::size_t>(std::lower_bound(bounds.begin(), bounds.end(), time) - bounds.begin())];
    totalNanos_ += time.count();
    if (hasFailed) ++failures_;
  }

  [[nodiscard]] CallCounts counts() const noexcept {
    CallCounts counts{.failures = failures_, .totalTime = std::chrono::nanoseconds{totalNanos_}};
    for (std::size_t i = 0; i < counts.within.size(); ++i) counts.within[i] = counts.calls += buckets_[i];
    counts.calls += buckets_.back();
    return counts;
  }

 private:
  std::array<std::atomic<std::uint64_t>, CallCounts::bounds.size() + 1> buckets_{};
  std::atomic<std::int64_t> totalNanos_{0};
  std::atomic<std::uint64_t> failures_{0};
};

}  // namespace ratekit::detail
