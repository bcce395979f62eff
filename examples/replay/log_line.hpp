#pragma once

#include <array>
#include <chrono>
#include <optional>
#include <string_view>

#include <ratekit/detail/front/http/address.hpp>
#include <ratekit/detail/vocabulary/text.hpp>

namespace replay {

namespace text = ratekit::detail;

struct LogLine {
  std::string_view client;
  std::chrono::sys_seconds time;
  std::string_view path;  // without the query; "-" where the request was not HTTP
};

/// Reads "+0530", "-08:00" or "Z".
inline std::optional<std::chrono::minutes> parseZone(std::string_view zone) {
  if (text::isOneOf(zone, "Z UTC GMT")) return std::chrono::minutes{0};
  if (!(zone.size() == 5 || (zone.size() == 6 && zone[3] == ':')) || (zone[0] != '+' && zone[0] != '-'))
    return std::nullopt;
  const auto hours = text::toInteger<std::uint8_t>(zone.substr(1, 2));
  const auto minutes = text::toInteger<std::uint8_t>(zone.substr(zone.size() - 2));
  if (!hours || !minutes || *hours > 23 || *minutes > 59) return std::nullopt;
  return std::chrono::minutes{(zone[0] == '-' ? -1 : 1) * (*hours * 60 + *minutes)};
}

/// Reads "17/May/2015:10:05:03 +0000".
inline std::optional<std::chrono::sys_seconds> parseTime(std::string_view stamp) {
  using namespace std::chrono;
  static constexpr std::array<std::string_view, 12> monthNames{"jan", "feb", "mar", "apr", "may", "jun",
                                                               "jul", "aug", "sep", "oct", "nov", "dec"};
  const auto field = [&stamp](char end) {
    return text::toInteger<std::uint8_t>(text::takeUntil(stamp, end)).value_or(99);
  };
  const day dayOfMonth{field('/')};
  const std::string_view monthName = text::takeUntil(stamp, '/');
  unsigned monthIndex = 0;
  while (monthIndex < 12 && !text::equalsIgnoringCase(monthName, monthNames[monthIndex])) ++monthIndex;
  const year fullYear{text::toInteger<std::int16_t>(text::takeUntil(stamp, ':')).value_or(0)};
  const hours hour{field(':')};
  const minutes minute{field(':')};
  const seconds second{text::toInteger<std::uint8_t>(text::takeWhile(stamp, text::isDigit)).value_or(99)};
  const auto zone = parseZone(text::trim(stamp));

  const year_month_day date{fullYear, month{monthIndex + 1}, dayOfMonth};
  const bool fitsNanoseconds = fullYear >= 1970y && fullYear <= 2261y;
  if (!date.ok() || !fitsNanoseconds || hour > 23h || minute > 59min || second > 60s || !zone) return std::nullopt;
  return sys_days{date} + hour + minute + second - *zone;
}

inline std::string_view takeWord(std::string_view& words) {
  text::takeWhile(words, text::isSpace);
  return text::takeWhile(words, [](char c) { return !text::isSpace(c); });
}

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
  std::string_view client = takeWord(fields);
  const std::string_view second = takeWord(fields);
  const bool hasVirtualHost = second.size() > 1 && !text::Address::parse(client) && text::Address::parse(second);
  if (hasVirtualHost) client = second;
  if (client.ends_with(',')) client.remove_suffix(1);  // a list of proxies

  std::string_view request = line.substr(quote + 1);
  const std::size_t end = request.find('"');
  if (!time || client.empty() || second.empty() || end == std::string_view::npos) return std::nullopt;
  request = request.substr(0, end);
  takeWord(request);
  const std::string_view target = takeWord(request);
  return LogLine{client, *time, target.empty() ? "-" : target.substr(0, target.find('?'))};
}

}  // namespace replay
