#pragma once

#include <chrono>
#include <cstdint>

#include <ratekit/detail/vocabulary/fail.hpp>

namespace ratekit {

/// The periods of a quota: days, weeks from Monday, months or years, in UTC unless they are anchored.
class Calendar {
 public:
  static constexpr Calendar daily() noexcept { return {std::chrono::days{1}, std::chrono::days{0}}; }
  static constexpr Calendar weekly() noexcept { return {std::chrono::weeks{1}, std::chrono::days{4}}; }
  static constexpr Calendar monthly() noexcept { return {std::chrono::months{1}, std::chrono::days{0}}; }
  static constexpr Calendar yearly() noexcept { return {std::chrono::years{1}, std::chrono::days{0}}; }

  /// The same periods, of which one starts at `start`. Dates are those at `offset` from UTC. Where a month lacks the
  /// day of the start, its last day stands in.
  [[nodiscard]] constexpr Calendar anchoredAt(std::chrono::sys_seconds start, std::chrono::minutes offset = {}) const {
    using namespace std::chrono;
    if (start < sys_days{year{1900} / 1 / 1} || start >= sys_days{year{2200} / 1 / 1}) {
      detail::fail("the anchor is out of range; expected a time from 1900 to 2199");
    }
    if (abs(offset) >= hours{24}) detail::fail("the anchor's offset is ", offset.count(), " min; expected under 24 h");
    Calendar anchored = *this;
    anchored.start_ = start;
    anchored.offset_ = offset;
    return anchored;
  }

  [[nodiscard]] constexpr std::chrono::nanoseconds averageLength() const noexcept { return length_; }
  [[nodiscard]] constexpr std::chrono::sys_seconds start() const noexcept { return start_; }
  [[nodiscard]] constexpr std::chrono::minutes offset() const noexcept { return offset_; }

 private:
  constexpr Calendar(std::chrono::seconds length, std::chrono::days start) noexcept : length_{length}, start_{start} {}

  std::chrono::seconds length_;
  std::chrono::sys_seconds start_;
  std::chrono::minutes offset_{};
};

}  // namespace ratekit
