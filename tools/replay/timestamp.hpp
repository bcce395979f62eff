#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "../support/text.hpp"

namespace replay {

using Duration = std::chrono::microseconds;
using Time = std::chrono::sys_time<Duration>;

inline bool isDigit(char c) { return c >= '0' && c <= '9'; }

inline std::string_view takeDigits(std::string_view& text) {
  std::size_t size = 0;
  while (size < text.size() && isDigit(text[size])) ++size;
  return text::take(text, size);
}

/// The number that is the whole of `digits`, or else one too large for any part of a time.
inline int parseNumber(std::string_view digits) {
  std::uint16_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return error == std::errc{} && end == digits.data() + digits.size() ? number : 9999;
}

/// Nothing if it is negative, which logs write for "unknown", or so long that a sum with a time might overflow.
inline std::optional<Duration> toDuration(double count, std::chrono::nanoseconds unit) {
  const std::chrono::duration<double, std::micro> length = count * unit;
  if (count >= 0 && length < std::chrono::years{1}) return Duration{std::llround(length.count())};
  return std::nullopt;
}

/// Removes ".25" and returns a quarter of a second. Digits beyond microseconds are dropped.
inline Duration takeFraction(std::string_view& text) {
  if (!text.starts_with('.')) return {};
  text.remove_prefix(1);
  Duration fraction{};
  Duration place = std::chrono::seconds{1};
  for (const char digit : takeDigits(text)) fraction += (digit - '0') * (place /= 10);
  return fraction;
}

/// Reads "250" or "0.250" of `unit`.
inline std::optional<Duration> parseDuration(std::string_view number, std::chrono::nanoseconds unit) {
  const std::string_view digits = takeDigits(number);
  double count = std::chrono::duration<double>{takeFraction(number)}.count();
  std::uint32_t whole = 0;
  if (std::from_chars(digits.data(), digits.data() + digits.size(), whole).ec != std::errc{}) return std::nullopt;
  count += whole;
  return number.empty() ? toDuration(count, unit) : std::nullopt;
}

/// Reads "+0530", "-08:00" or "Z".
inline std::optional<std::chrono::minutes> parseZone(std::string_view zone) {
  if (zone.size() <= 3) {
    const std::string name = text::lowercase(zone);
    if (name == "z" || name == "utc" || name == "gmt") return std::chrono::minutes{0};
  }
  if (!(zone.size() == 5 || (zone.size() == 6 && zone[3] == ':')) || (zone[0] != '+' && zone[0] != '-'))
    return std::nullopt;
  const int hours = parseNumber(zone.substr(1, 2));
  const int minutes = parseNumber(zone.substr(zone.size() - 2));
  if (hours > 23 || minutes > 59) return std::nullopt;
  return std::chrono::minutes{(zone[0] == '-' ? -1 : 1) * (hours * 60 + minutes)};
}

/// 1 for "Jan". 13 for what is no month.
inline int monthNumber(std::string_view name) {
  static constexpr std::array<std::string_view, 12> names{"jan", "feb", "mar", "apr", "may", "jun",
                                                          "jul", "aug", "sep", "oct", "nov", "dec"};
  return static_cast<int>(std::find(names.begin(), names.end(), text::lowercase(name)) - names.begin()) + 1;
}

/// What a stamp without a zone is.
enum class MissingZone { Unreadable, Utc };

/// Reads "10:05:03.250 +0000" as a time on the given day.
inline std::optional<Time> parseTimeOn(int year, int month, int day, std::string_view clock, MissingZone missingZone) {
  using namespace std::chrono_literals;
  const std::chrono::hours hour{parseNumber(text::takeUntil(clock, ':'))};
  const std::chrono::minutes minute{parseNumber(text::takeUntil(clock, ':'))};
  const std::chrono::seconds second{parseNumber(takeDigits(clock))};
  const Duration fraction = takeFraction(clock);
  const auto zone = parseZone(clock.empty() && missingZone == MissingZone::Utc ? "Z" : text::trim(clock));

  const bool fitsNanoseconds = year >= 1970 && year <= 2261;
  if (!fitsNanoseconds || month > 12 || day > 31 || hour > 23h || minute > 59min || second > 60s || !zone)
    return std::nullopt;
  const std::chrono::year_month_day date = std::chrono::year{year} / month / day;
  if (!date.ok()) return std::nullopt;
  return std::chrono::sys_days{date} + hour + minute + second + fraction - *zone;
}

/// Reads "17/May/2015:10:05:03 +0000".
inline std::optional<Time> parseCommonTime(std::string_view stamp, MissingZone missingZone = MissingZone::Unreadable) {
  const int day = parseNumber(text::takeUntil(stamp, '/'));
  const int month = monthNumber(text::takeUntil(stamp, '/'));
  const int year = parseNumber(text::takeUntil(stamp, ':'));
  return parseTimeOn(year, month, day, stamp, missingZone);
}

/// Reads "2015-05-17T10:05:03.250Z".
inline std::optional<Time> parseIsoTime(std::string_view stamp) {
  if (stamp.size() < 20 || stamp[4] != '-' || stamp[7] != '-' || stamp[10] != 'T') return std::nullopt;
  return parseTimeOn(parseNumber(stamp.substr(0, 4)), parseNumber(stamp.substr(5, 2)), parseNumber(stamp.substr(8, 2)),
                     stamp.substr(11), MissingZone::Unreadable);
}

}  // namespace replay
