#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <ratekit/http/keys.hpp>

#include "../support/text.hpp"

namespace replay {

struct LogLine {
  std::string_view client;
  std::chrono::sys_seconds time;
  std::string_view path;  // without the query; "-" where the request was not HTTP
};

/// The number that is the whole of `digits`, or else one too large for any part of a time.
inline int parseNumber(std::string_view digits) {
  std::uint16_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return error == std::errc{} && end == digits.data() + digits.size() ? number : 9999;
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

/// Reads "17/May/2015:10:05:03 +0000".
inline std::optional<std::chrono::sys_seconds> parseTime(std::string_view stamp) {
  using namespace std::chrono;
  static constexpr std::array<std::string_view, 12> monthNames{"jan", "feb", "mar", "apr", "may", "jun",
                                                               "jul", "aug", "sep", "oct", "nov", "dec"};
  const auto field = [&stamp](char end) { return parseNumber(text::takeUntil(stamp, end)); };
  const int dayOfMonth = field('/');
  const std::string monthName = text::lowercase(text::takeUntil(stamp, '/'));
  const auto monthIndex = std::find(monthNames.begin(), monthNames.end(), monthName) - monthNames.begin();
  const int fullYear = field(':');
  const hours hour{field(':')};
  const minutes minute{field(':')};
  const seconds second{parseNumber(text::take(stamp, stamp.find_first_not_of("0123456789")))};
  const auto zone = parseZone(text::trim(stamp));

  const bool fitsNanoseconds = fullYear >= 1970 && fullYear <= 2261;
  if (!fitsNanoseconds || dayOfMonth > 31 || hour > 23h || minute > 59min || second > 60s || !zone) return std::nullopt;
  const year_month_day date = year{fullYear} / static_cast<int>(monthIndex + 1) / dayOfMonth;
  if (!date.ok()) return std::nullopt;
  return sys_days{date} + hour + minute + second - *zone;
}

inline bool isAddress(std::string_view word) { return ratekit::http::addressKey(word).has_value(); }

/// Reads the start that Common and Combined format share: client ident user [time] "request".
inline std::optional<LogLine> parseLogLine(std::string_view line) {
  // Clients choose the user name, so it may hold brackets. Servers escape its quotes, and write an empty one as "".
  std::size_t quote = line.find('"');
  if (quote != std::string_view::npos && !text::trim(line.substr(0, quote)).ends_with(']')) {
    quote = line.find("] \"");
    if (quote != std::string_view::npos) quote += 2;
  }
  if (quote == std::string_view::npos) return std::nullopt;
  const std::string_view head = text::trim(line.substr(0, quote));
  const std::size_t bracket = head.rfind('[');
  if (bracket == std::string_view::npos) return std::nullopt;
  const auto time = parseTime(head.substr(bracket + 1, head.size() - bracket - 2));

  std::string_view fields = head.substr(0, bracket);
  std::string_view client = text::takeWord(fields);
  const std::string_view second = text::takeWord(fields);
  const bool hasVirtualHost = second.size() > 1 && !isAddress(client) && isAddress(second);
  if (hasVirtualHost) client = second;
  if (client.ends_with(',')) client.remove_suffix(1);  // a list of proxies

  std::string_view request = line.substr(quote + 1);
  const std::size_t end = request.find('"');
  if (!time || client.empty() || second.empty() || end == std::string_view::npos) return std::nullopt;
  request = request.substr(0, end);
  text::takeWord(request);
  const std::string_view target = text::takeWord(request);
  return LogLine{client, *time, target.empty() ? "-" : target.substr(0, target.find('?'))};
}

}  // namespace replay
