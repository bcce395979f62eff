#pragma once

#include <chrono>
#include <cmath>
#include <optional>

#include "fields.hpp"
#include "json.hpp"

namespace replay {

/// Seconds since 1970, or ISO 8601 where `time_format` asks for it.
inline std::optional<Time> caddyTime(const Json& entry) {
  const double seconds = numberAt(entry, "ts");
  if (seconds >= 0 && seconds < 9e9) return Time{Duration{std::llround(seconds * 1e6)}};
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
  line.status = toStatus(numberAt(entry, "status"));
  if (const Json& headers = member(request, "headers"); headers.is_object()) {
    for (const auto& [name, values] : headers.get_ref<const Json::object_t&>()) {
      for (const Json& value : values) line.addHeader(name, stringOf(value));
    }
  }
  return line;
}

}  // namespace replay
