#pragma once

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

#include <ratekit/detail/algorithm/calendar.hpp>
#include <ratekit/detail/vocabulary/rate_text.hpp>

// The text of a calendar policy: "10000/month anchor=2026-01-31T09:00:00+02:00".

namespace ratekit::detail {

struct CalendarUnit {
  std::string_view names;  // the first is the one we write
  Calendar calendar;
};

inline constexpr std::array<CalendarUnit, 4> calendarUnits{{
    {"day d days", Calendar::daily()},
    {"week w wk weeks", Calendar::weekly()},
    {"month mo months", Calendar::monthly()},
    {"year y yr years", Calendar::yearly()},
}};

/// Reads a date, then perhaps a time, then perhaps "Z" or an offset. GCC 12 has no `std::chrono::parse`.
RATEKIT_DETAIL_COLD inline Parsed<Calendar> parseAnchor(Calendar calendar, std::string_view typed) {
  using namespace std::chrono;
  std::string_view text = typed;
  bool isValid = true;
  // A separator and so many digits. Only the first few fields are required.
  const auto field = [&](std::string_view separators, std::size_t digits, bool isRequired) {
    const std::size_t skip = separators.empty() ? 0 : 1;
    if (text.empty() || (skip > 0 && separators.find(text.front()) == std::string_view::npos)) {
      isValid = isValid && !isRequired;
      return -1;
    }
    const auto number = toInteger<std::uint16_t>(text.substr(skip, digits));
    isValid = isValid && number && text.size() >= skip + digits;
    text.remove_prefix(least(skip + digits, text.size()));
    return int{number.value_or(0)};
  };
  const year_month_day date{year{field("", 4, true)}, month(static_cast<unsigned>(field("-", 2, true))),
                            day(static_cast<unsigned>(field("-", 2, true)))};
  const int hour = field("Tt ", 2, false);
  const int minute = hour < 0 ? 0 : field(":", 2, true);
  const int second = hour < 0 ? 0 : field(":", 2, false);
  const int sign = text.starts_with('-') ? -1 : 1;
  const int offsetHours = field("+-", 2, false);
  const int offsetMinutes = offsetHours < 0 || text.empty() ? 0 : field(text.starts_with(':') ? ":" : "", 2, true);
  if (!isValid || !(text.empty() || (offsetHours < 0 && equalsIgnoringCase(text, "z")))) {
    return parseError("the anchor ", quote(typed), " is not a time such as 2026-01-31T09:00:00+02:00");
  }
  if (!date.ok() || hour > 23 || minute > 59 || second > 59 || offsetHours > 23 || offsetMinutes > 59) {
    return parseError("the anchor ", quote(typed), " is impossible: there is no such date, time or offset");
  }
  const minutes offset = sign * (hours{most(offsetHours, 0)} + minutes{offsetMinutes});
  const sys_seconds start = sys_days{date} + hours{most(hour, 0)} + minutes{minute} + seconds{most(second, 0)} - offset;
  if (date.year() <= year{1900} || date.year() >= year{2199}) {
    return parseError("the anchor ", quote(typed), " is out of range; expected a year from 1901 to 2198");
  }
  return calendar.anchoredAt(start, offset);
}

/// `anchor` is the option's value, if it was given.
RATEKIT_DETAIL_COLD inline Parsed<PolicyNumbers> parseCalendar(std::string_view rate,
                                                               std::optional<std::string_view> anchor) {
  const auto parts = splitRate(rate);
  const CalendarUnit* unit = nullptr;
  for (const CalendarUnit& each : calendarUnits) unit = parts && isOneOf((*parts)[1], each.names) ? &each : unit;
  if (!parts || unit == nullptr) {
    return parseError("a calendar counts per day, week, month or year, unlike ", quote(rate),
                      "; write it like 10000/month");
  }
  const auto count = parseAmount((*parts)[0]);
  if (!count) return ParseError{count.error()};
  if (count.value().below != 1 || count.value().above > maxCount) {
    return parseError("the count of ", quote(rate), " is not a whole number from 0 to 10^15");
  }
  const Parsed<Calendar> calendar = anchor ? parseAnchor(unit->calendar, *anchor) : unit->calendar;
  if (!calendar) return ParseError{calendar.error()};
  return CalendarWindows::numbersOf(CalendarWindows::settings(count.value().above, calendar.value()));
}

inline std::string anchorToString(std::int64_t anchor) {
  using namespace std::chrono;
  const auto offset = static_cast<int>(CalendarWindows::offsetOf(anchor).count());
  const sys_seconds local = CalendarWindows::startOf(anchor) + minutes{offset};
  const year_month_day date{floor<days>(local)};
  const auto time = static_cast<int>((local - floor<days>(local)).count());
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "%04d-%02u-%02uT%02d:%02d:%02d%c%02d:%02d", int{date.year()},
                unsigned{date.month()}, unsigned{date.day()}, time / 3600, time / 60 % 60, time % 60,
                offset < 0 ? '-' : '+', std::abs(offset) / 60, std::abs(offset) % 60);
  return text.data();
}

inline std::string calendarToString(const PolicyNumbers& numbers) {
  const CalendarUnit* unit = calendarUnits.data();
  while (unit->calendar.averageLength().count() != numbers.period) ++unit;
  std::string text = std::to_string(numbers.capacity).append("/").append(unit->names.substr(0, unit->names.find(' ')));
  const bool isAnchored = numbers.anchor != CalendarWindows::settings(0, unit->calendar).anchor;
  return isAnchored ? text.append(" anchor=").append(anchorToString(numbers.anchor)) : text;
}

}  // namespace ratekit::detail
