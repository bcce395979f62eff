#pragma once

// `Rate`, `perSecond` and its kin are in detail/vocabulary/rate.hpp. This adds their text.

#include <ratekit/detail/vocabulary/formattable.hpp>
#include <ratekit/detail/vocabulary/rate.hpp>
#include <ratekit/detail/vocabulary/rate_text.hpp>
#include <ratekit/parsed.hpp>

namespace ratekit {

inline Parsed<Rate> Rate::tryParse(std::string_view text) {
  const auto rate = detail::parseRate(text);
  if (!rate) return detail::ParseError{rate.error()};
  return Rate{rate.value().count, std::chrono::nanoseconds{rate.value().period}};
}

inline Rate Rate::parse(std::string_view text) { return tryParse(text).value(); }

inline std::string Rate::toString() const { return std::to_string(count_) + '/' + detail::periodToString(period_); }

}  // namespace ratekit
