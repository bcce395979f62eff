#pragma once

#include <algorithm>
#include <chrono>
#include <string_view>

#include "fields.hpp"

namespace replay {

/// HAProxy's httplog: client:port [time] frontend backend/server TR/Tw/Tc/Tr/Ta status ... {headers} "request".
/// Its tcplog has three timers, and neither status nor request.
inline Parsed parseHaproxy(std::string_view text) {
  const std::size_t space = text.find(' ');
  if (space == std::string_view::npos || !text.substr(space).starts_with(" [")) return Nothing{};
  const std::string_view client = withoutPort(text::takeWord(text));
  const std::string_view stamp = text::takeWord(text);
  if (!stamp.ends_with(']')) return Nothing{};
  text::takeWord(text);
  text::takeWord(text);
  const std::string_view timers = text::takeWord(text);
  const auto timerCount = std::count(timers.begin(), timers.end(), '/') + 1;
  if (timerCount != 5 && timerCount != 3) return Nothing{};
  const auto time = parseCommonTime(stamp.substr(1, stamp.size() - 2), MissingZone::Utc);
  if (!time) return badTime;
  if (!isPeer(client)) return badClient;

  LogLine line;
  line.client = client;
  line.time = *time;
  line.assumption = "HAProxy's times have no zone, and are taken for UTC";
  // Under "option logasap" this starts with "+" and is not the whole duration, so it rightly fails to parse.
  line.duration = parseDuration(timers.substr(timers.rfind('/') + 1), std::chrono::milliseconds{1});
  if (timerCount == 3) return line;
  line.status = parseStatus(text::takeWord(text));
  text::takeUntil(text, '"');  // captured headers have their quotes escaped
  readRequestLine(text::takeUntil(text, '"'), line);
  line.target = withoutOrigin(line.target);  // HTTP/2 gives a whole URL
  return line;
}

}  // namespace replay
