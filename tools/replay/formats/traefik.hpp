#pragma once

#include <chrono>
#include <string_view>

#include "fields.hpp"
#include "json.hpp"

namespace replay {

/// Traefik's JSON: {"ClientAddr", "ClientHost", "StartUTC", "RequestPath", "request_User-Agent", ...}.
inline Parsed parseTraefik(const Json& entry) {
  if (!entry.contains("ClientHost") && !entry.contains("ClientAddr")) return Nothing{};
  const auto time = parseIsoTime(stringAt(entry, entry.contains("StartUTC") ? "StartUTC" : "StartLocal"));
  if (!time) return badTime;

  LogLine line;
  const std::string_view host = stringAt(entry, "ClientHost");  // X-Forwarded-For if there is one, or else the peer
  line.peer = withoutPort(stringAt(entry, "ClientAddr"));
  line.client = host.empty() ? line.peer : lastEntry(host);
  if (!isAddress(line.client)) return badClient;
  line.time = *time;
  line.duration = toDuration(numberAt(entry, "Duration"), std::chrono::nanoseconds{1});
  line.method = stringAt(entry, "RequestMethod");
  line.target = stringAt(entry, "RequestPath");
  line.setHost(stringAt(entry, entry.contains("RequestHost") ? "RequestHost" : "RequestAddr"));
  line.status = toStatus(numberAt(entry, "DownstreamStatus"));
  constexpr std::string_view mark = "request_";
  for (const auto& [name, value] : entry.get_ref<const Json::object_t&>()) {
    if (name.starts_with(mark)) line.addHeader(std::string_view{name}.substr(mark.size()), stringOf(value));
  }
  if (line.header(forwardedFor).empty()) line.addHeader(forwardedFor, host);
  return line;
}

}  // namespace replay
