#pragma once

#include <chrono>
#include <string_view>
#include <vector>

#include "fields.hpp"

namespace replay {

/// Envoy's default: [time] "request" status flags received sent duration upstream-time "X-Forwarded-For" "user agent"
/// "id" "authority" "upstream". Istio's has three more fields after the flags, and six at the end.
inline Parsed parseEnvoy(std::string_view text) {
  enum Field : std::size_t { Request = 1, Status = 2, Milliseconds = 6, ForwardedFor = 8, UserAgent = 9 };
  constexpr std::size_t envoyFields = 13;
  constexpr std::size_t istioFields = 22;
  constexpr std::size_t istioPeer = 19;
  const auto time = text.starts_with('[') ? parseIsoTime(text.substr(1, text.find(']') - 1)) : std::nullopt;
  if (!time) return Nothing{};
  const std::vector<std::string_view> fields = splitFields(text);
  // The fifth field is a count of bytes in Envoy's format, and a word in Istio's.
  const bool isEnvoy = fields.size() >= envoyFields && !fields[4].empty() && isDigit(fields[4].front());
  if (!isEnvoy && fields.size() != istioFields) return Unreadable{"it is neither Envoy's default format nor Istio's"};
  const std::size_t shift = isEnvoy ? 0 : 3;

  LogLine line;
  line.client = isEnvoy ? lastEntry(fields[ForwardedFor]) : withoutPort(fields[istioPeer]);
  if (!isAddress(line.client))
    return isEnvoy ? Unreadable{"Envoy logged no X-Forwarded-For, and so no client; set use_remote_address"}
                   : badClient;
  if (isEnvoy) line.assumption = "Envoy's format has no peer, so the last address of X-Forwarded-For stands for it";
  line.time = *time;
  readRequestLine(fields[Request], line);
  line.status = parseStatus(fields[Status]);
  line.duration = parseDuration(fields[Milliseconds + shift], std::chrono::milliseconds{1});
  line.addHeader(forwardedFor, fields[ForwardedFor + shift]);
  line.addHeader("User-Agent", fields[UserAgent + shift]);
  return line;
}

}  // namespace replay
