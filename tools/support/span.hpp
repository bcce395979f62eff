#pragma once

#include <chrono>
#include <string>

#include <ratekit/rate.hpp>

#include "text.hpp"

// A span of time is written like a rate's period: "100ms" or "2 s".

namespace support {

inline std::chrono::nanoseconds parseSpan(const std::string& span) {
  return ratekit::Rate::parse("1/" + span).period();
}

/// What is wrong with it, or nothing. The library's own message would speak of a rate.
inline std::string checkSpan(const std::string& span) {
  if (ratekit::Rate::tryParse("1/" + span)) return {};
  return text::quote(span) + " is not a number and a unit of time, from 1 ns to 366 days, such as 100ms";
}

}  // namespace support
