#pragma once

#include <chrono>
#include <ctime>
#include <iomanip>
#include <locale>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>

#include <ratekit/http/request.hpp>

// Spans and dates, as servers write them. What is too large saturates.

namespace ratekit::http::detail {

inline std::optional<Count> readDigits(std::string_view text) noexcept {
  const std::string_view digits = takeWhile(text, isDigit);
  if (digits.empty() || !text.empty()) return std::nullopt;
  return toInteger<Count>(digits).value_or(unlimited);
}

/// "2" or "1.5", in units of `unit`.
inline std::optional<Nanos> readDecimal(std::string_view text, Nanos unit) noexcept {
  const std::optional<Count> whole = readDigits(takeUntil(text, '.'));
  if (!whole || (!text.empty() && !readDigits(text))) return std::nullopt;
  Nanos span = *whole > forever / unit ? forever : *whole * unit;
  for (const char digit : text) span = after(span, (digit - '0') * (unit /= 10));
  return span;
}

/// Go's "6m0s", "1.5s" or "20ms". A bare number is seconds.
inline std::optional<Nanos> readGoDuration(std::string_view text) noexcept {
  if (const auto bare = readDecimal(text, oneSecond); bare || text.empty()) return bare;
  const auto isNumeric = [](char c) { return isDigit(c) || c == '.'; };
  Nanos sum = 0;
  while (!text.empty()) {
    const std::string_view number = takeWhile(text, isNumeric);
    const std::string_view name = trim(takeWhile(text, [&](char c) { return !isNumeric(c); }));
    const Nanos unit = isOneOf(name, "h")              ? 3600 * oneSecond
                       : isOneOf(name, "m")            ? 60 * oneSecond
                       : isOneOf(name, "s")            ? oneSecond
                       : isOneOf(name, "ms")           ? oneMillisecond
                       : isOneOf(name, "us \xC2\xB5s") ? 1000
                       : isOneOf(name, "ns")           ? 1
                                                       : 0;
    const std::optional<Nanos> part = unit > 0 ? readDecimal(number, unit) : std::nullopt;
    if (!part) return std::nullopt;
    sum = after(sum, *part);
  }
  return sum;
}

/// What may follow the seconds of a date, a fraction and a zone, as the span to add.
inline std::optional<Nanos> readDateSuffix(std::string_view text) noexcept {
  std::string_view fraction =
      text.starts_with('.') ? takeWhile(text, [](char c) { return isDigit(c) || c == '.'; }) : "";
  Nanos span = 0;
  Nanos unit = oneSecond;
  takeUntil(fraction, '.');
  if (!fraction.empty() && !readDigits(fraction)) return std::nullopt;
  for (const char digit : fraction) span += (digit - '0') * (unit /= 10);

  text = trim(text);
  if (text.empty() || isOneOf(text, "Z GMT UTC")) return span;
  if (text.size() < 5 || text.size() > 6 || (text[0] != '+' && text[0] != '-')) return std::nullopt;
  const auto hours = readDigits(text.substr(1, 2));
  const auto minutes = readDigits(text.substr(text[3] == ':' ? 4 : 3));
  if (!hours || !minutes) return std::nullopt;
  return span + (text[0] == '+' ? -1 : 1) * (*hours * 60 + *minutes) * 60 * oneSecond;
}

/// An RFC 3339 time, or an HTTP date in any of its three forms, as the time since 1970.
inline std::optional<Time> readDate(std::string_view text) {
  if (text.size() < 19 || text.size() > 64) return std::nullopt;
  for (const char* format :
       {"%a, %d %b %Y %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%a, %d-%b-%y %H:%M:%S", "%a %b %d %H:%M:%S %Y"}) {
    // The line ending makes a date that stops short fail, which the end of the stream does not in every library.
    std::istringstream in{std::string{text} + '\n'};
    in.imbue(std::locale::classic());
    std::tm fields{};
    std::string rest;
    if (!(in >> std::get_time(&fields, format)) || !std::getline(in, rest)) continue;

    const auto day = std::chrono::year{fields.tm_year + 1900} / (fields.tm_mon + 1) / fields.tm_mday;
    const std::optional<Nanos> suffix = readDateSuffix(rest);
    if (!day.ok() || fields.tm_year < 70 || !suffix) return std::nullopt;
    const std::chrono::seconds timeOfDay{(fields.tm_hour * 60 + fields.tm_min) * 60 + fields.tm_sec};
    const Time time = toNanos(std::chrono::sys_days{day}.time_since_epoch() + timeOfDay);
    return *suffix >= 0 ? after(time, *suffix) : most(time + *suffix, 0);
  }
  return std::nullopt;
}

}  // namespace ratekit::http::detail
