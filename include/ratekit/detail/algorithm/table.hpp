#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>

#include <ratekit/detail/algorithm/bucket.hpp>
#include <ratekit/detail/algorithm/calendar.hpp>
#include <ratekit/detail/algorithm/fixed_window.hpp>
#include <ratekit/detail/algorithm/sliding_counter.hpp>
#include <ratekit/detail/algorithm/sliding_log.hpp>
#include <ratekit/detail/algorithm/unlimited.hpp>

// The one list of algorithms. Policies, keys, the Redis script and HTTP all read it.

namespace ratekit::detail {

enum class AlgorithmKind : std::uint8_t {
  TokenBucket,
  LeakyBucket,
  FixedWindow,
  SlidingLog,
  SlidingCounter,
  Unlimited,
  CalendarWindow,
};

template <Algorithm A>
struct AlgorithmRow {
  std::string_view name;   // in a policy's text and in Redis keys
  bool isAligned = false;  // its windows start at fixed times, so it matters which epoch the clock has
};

/// In the order of `AlgorithmKind`.
inline constexpr std::tuple algorithms{
    AlgorithmRow<BucketAlgorithm>{"token-bucket"},
    AlgorithmRow<BucketAlgorithm>{"leaky-bucket"},
    AlgorithmRow<FixedWindowAlgorithm>{"fixed-window", true},
    AlgorithmRow<SlidingLogAlgorithm>{"sliding-log"},
    AlgorithmRow<SlidingCounterAlgorithm>{"sliding-counter", true},
    AlgorithmRow<UnlimitedAlgorithm>{"unlimited"},
    AlgorithmRow<CalendarAlgorithm>{"calendar", true},
};

inline constexpr std::size_t algorithmCount = std::tuple_size_v<decltype(algorithms)>;

/// Returns `use(row)` for the row of `kind`.
template <std::size_t i = 0, class Use>
constexpr auto withAlgorithm(AlgorithmKind kind, Use use) {
  if constexpr (i + 1 < algorithmCount) {
    if (static_cast<std::size_t>(kind) != i) return withAlgorithm<i + 1>(kind, use);
  }
  return use(std::get<i>(algorithms));
}

constexpr std::string_view nameOf(AlgorithmKind kind) noexcept {
  return withAlgorithm(kind, [](const auto& row) { return row.name; });
}

constexpr bool isAligned(AlgorithmKind kind) noexcept {
  return withAlgorithm(kind, [](const auto& row) { return row.isAligned; });
}

}  // namespace ratekit::detail
