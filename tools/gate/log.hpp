#pragma once

#include <atomic>
#include <iostream>
#include <string>

#include <ratekit/token_bucket.hpp>

namespace gate {

/// Writes a line to standard error: ten at once and then one a second, since a bad set-up fails every request.
inline void warn(const std::string& message) {
  static ratekit::TokenBucket lines{10, ratekit::perSecond(1)};
  static std::atomic<long> leftOut = 0;
  if (!lines.consume()) {
    ++leftOut;
    return;
  }
  const long count = leftOut.exchange(0);
  std::cerr << "ratekit_gate: " + message + (count > 0 ? " (" + std::to_string(count) + " lines left out)\n" : "\n");
}

}  // namespace gate
