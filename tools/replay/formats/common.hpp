#pragma once

#include <string_view>

#include "common_client.hpp"
#include "fields.hpp"

namespace replay {

/// What Combined format adds. The nginx.conf of nginx's own packages adds X-Forwarded-For after that.
inline void readCombinedHeaders(std::string_view rest, LogLine& line) {
  line.headers.reserve(3);
  line.addHeader("Referer", takeQuoted(rest).value_or(""));
  const auto agent = takeQuoted(rest);
  if (agent) line.headersLogged = "Referer User-Agent";
  line.addHeader("User-Agent", agent.value_or(""));
  const std::string_view list = takeQuoted(rest).value_or("");
  const std::string_view last = lastEntry(list);
  const bool isUpstream = std::count(last.begin(), last.end(), ':') == 1 || last.starts_with('[');  // it has a port
  line.forwardedForIsUnnamed = !isUpstream && isAddress(last);
  if (line.forwardedForIsUnnamed) line.addHeader(forwardedFor, list);
}

/// Common and Combined format: client ident user [time] "request" status bytes "referer" "user agent".
inline Parsed parseCommon(std::string_view text, std::optional<int> clientField) {
  // Clients choose the user name, so it may hold brackets. Servers escape its quotes, and write an empty one as "".
  std::size_t quote = text.find('"');
  if (quote != std::string_view::npos && !text::trim(text.substr(0, quote)).ends_with(']')) {
    quote = text.find("] \"");
    if (quote != std::string_view::npos) quote += 2;
  }
  if (quote == std::string_view::npos) return Nothing{};
  const std::string_view head = text::trim(text::take(text, quote));
  const std::size_t bracket = head.rfind('[');
  if (bracket == std::string_view::npos) return Nothing{};
  const auto time = parseCommonTime(head.substr(bracket + 1, head.size() - bracket - 2));
  if (!time) return badTime;

  const std::string_view fields = text::trim(head.substr(0, bracket));
  const auto [client, remark] = clientField ? clientAt(fields, *clientField) : findClient(fields);
  if (client.empty()) return Unreadable{remark};
  const auto request = takeQuoted(text);
  if (!request) return Unreadable{"its request is cut off"};

  LogLine line;
  line.client = client;
  line.assumption = remark;
  line.time = *time;
  readRequestLine(*request, line);
  if (line.host.empty()) {
    line.host = virtualHost(fields, client);
    line.hostIsUnnamed = !line.host.empty();
  }
  line.status = parseStatus(text::takeWord(text));
  text::takeWord(text);
  readCombinedHeaders(text, line);
  return line;
}

}  // namespace replay
