#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>

#include <ratekit/version.hpp>

namespace ratekit::detail {

/// Of a store in memory.
struct KeyCounts {
  std::uint64_t held = 0;
  std::uint64_t evictions = 0;
};

/// Of the calls that went to a server.
struct CallCounts {
  static constexpr std::array<std::chrono::microseconds, 13> bounds = [] {
    using namespace std::chrono_literals;
    return std::array<std::chrono::microseconds, 13>{100us, 250us, 500us, 1ms,   2500us, 5ms, 10ms,
                                                     25ms,  50ms,  100ms, 250ms, 500ms,  1s};
  }();

  std::uint64_t calls = 0;
  std::uint64_t failures = 0;
  std::chrono::nanoseconds totalTime{};
  std::array<std::uint64_t, bounds.size()> within{};  ///< how many took no longer than each of `bounds`
};

/// What a store has to say of itself, for metrics.
struct StoreCounts {
  std::optional<KeyCounts> keys{};
  std::optional<CallCounts> calls{};
};

}  // namespace ratekit::detail
