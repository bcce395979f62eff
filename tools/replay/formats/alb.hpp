#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <string_view>
#include <vector>

#include "fields.hpp"

namespace replay {

/// AWS Application Load Balancer: type time balancer client:port target:port ... "request" "user agent" ...
inline Parsed parseAlb(std::string_view text) {
  enum Field : std::size_t { Answered = 1, Client = 3, Status = 8, Request = 12, UserAgent = 13, Received = 21 };
  static constexpr std::array<std::string_view, 6> types{"http", "https", "h2", "grpcs", "ws", "wss"};
  if (std::find(types.begin(), types.end(), text.substr(0, text.find(' '))) == types.end()) return Nothing{};
  const std::vector<std::string_view> fields = splitFields(text);
  const auto answered = fields.size() > UserAgent ? parseIsoTime(fields[Answered]) : std::nullopt;
  if (!answered) return Nothing{};

  LogLine line;
  line.client = withoutPort(fields[Client]);
  if (!isAddress(line.client)) return badClient;
  const auto received = fields.size() > Received ? parseIsoTime(fields[Received]) : std::nullopt;
  line.time = received.value_or(*answered);
  if (received) line.duration = toDuration(static_cast<double>((*answered - *received).count()), Duration{1});
  line.status = parseStatus(fields[Status]);
  readRequestLine(fields[Request], line);
  line.target = withoutOrigin(line.target);
  line.headersLogged = "User-Agent";
  line.addHeader("User-Agent", fields[UserAgent]);
  return line;
}

}  // namespace replay
