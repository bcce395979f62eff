#pragma once

#include <chrono>
#include <cmath>
#include <optional>

#include "fields.hpp"
#include "json.hpp"

namespace replay {

/// Seconds since 1970; or, as `time_format` asks, milliseconds, nanoseconds or ISO 8601. The size tells the unit.
inline std::optional<Time> caddyTime(const Json& entry) {
  for (const double microsecondsEach : {1e6, 1e3, 1e-3}) {
    const double count = numberAt(entry, "ts") * microsecondsEach;
    if (count >= 1e14 && count < 9e15) return Time{Duration{std::llround(count)}};  // from 1973 to 2255
  }
  return parseIsoTime(stringAt(entry, "ts"));
}

/// Caddy's JSON: {"ts", "logger", "request": {"remote_ip", "method", "uri", "headers"}, "duration", "status"}.
inline Parsed parseCaddy(const Json& entry) {
  const Json& request = member(entry, "request");
  if (!request.contains("uri")) return Nothing{};
  // Errors and debug messages repeat the request.
  if (const auto logger = stringAt(entry, "logger"); !logger.empty() && !logger.starts_with("http.log.access"))
    return Unreadable{"it is from another of Caddy's logs than the access log"};
  const auto answered = caddyTime(entry);
  if (!answered) return badTime;

  LogLine line;
  line.peer = stringAt(request, request.contains("remote_ip") ? "remote_ip" : "remote_addr");
  line.client = request.contains("client_ip") ? stringAt(request, "client_ip") : line.peer;
  if (!isAddress(line.client)) return badClient;
  line.duration = toDuration(numberAt(entry, "duration"), std::chrono::seconds{1});
  line.time = *answered - line.duration.value_or(Duration{});
  line.method = stringAt(request, "method");
  line.target = stringAt(request, "uri");
  line.setHost(stringAt(request, "host"));
  line.status = toStatus(numberAt(entry, "status"));
  if (const Json& headers = member(request, "headers"); headers.is_object()) {
    line.headersLogged = "*";
    for (const auto& [name, values] : headers.get_ref<const Json::object_t&>()) {
      if (values.empty()) line.headersHidden.emplace_back(name);  // as older versions redact
      for (const Json& value : values) line.addHeader(name, stringOf(value));
    }
  }
  return line;
}

}  // namespace replay
