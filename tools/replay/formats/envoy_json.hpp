#pragma once

#include <chrono>
#include <string_view>

#include "fields.hpp"
#include "json.hpp"

namespace replay {

/// Envoy Gateway's JSON: {"start_time", "method", "x-envoy-origin-path", "downstream_remote_address", ...}. Istio's has
/// other names for four fields. Older versions write a number as text, and "-" for null.
inline Parsed parseEnvoyJson(const Json& entry) {
  if (!entry.contains("start_time") || !entry.contains("downstream_remote_address")) return Nothing{};
  const auto time = parseIsoTime(stringAt(entry, "start_time"));
  if (!time) return badTime;
  const auto either = [&](const char* gateway, const char* istio) {
    const std::string_view value = stringAt(entry, entry.contains(gateway) ? gateway : istio);
    return value == "-" ? std::string_view{} : value;
  };

  LogLine line;
  line.client = withoutPort(stringAt(entry, "downstream_remote_address"));
  if (!isAddress(line.client)) return badClient;
  line.time = *time;
  if (stringAt(entry, "method") != "-") line.method = stringAt(entry, "method");
  line.target = either("x-envoy-origin-path", "path");
  line.setHost(either(":authority", "authority"));
  line.status = toStatus(numberAt(entry, "response_code"));
  if (!line.status) line.status = parseStatus(stringAt(entry, "response_code"));
  constexpr std::chrono::milliseconds unit{1};
  line.duration = toDuration(numberAt(entry, "duration"), unit);
  if (!line.duration) line.duration = parseDuration(stringAt(entry, "duration"), unit);
  if (entry.contains("user-agent") || entry.contains("user_agent")) line.headersLogged = "User-Agent";
  line.addHeader(forwardedFor, either("x-forwarded-for", "x_forwarded_for"));
  line.addHeader("User-Agent", either("user-agent", "user_agent"));
  return line;
}

}  // namespace replay
