#pragma once

#include <cstdint>

/// What this thread has asked of `operator new`. Link allocations.cpp to count.
struct Allocations {
  std::int64_t calls = 0;
  std::int64_t liveBytes = 0;

  static Allocations soFar() noexcept;
  /// Makes one allocation on this thread throw, after `calls` more have succeeded; with a negative number, none.
  static void failAfter(std::int64_t calls) noexcept;
};
