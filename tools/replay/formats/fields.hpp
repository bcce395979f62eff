#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "../../support/text.hpp"
#include "../library_details.hpp"
#include "../log_line.hpp"

// The pieces that several formats are made of.

namespace replay {

inline bool isAddress(std::string_view word) { return word.size() > 1 && Address::parse(word); }

/// An IP address, or the mark of a unix socket.
inline bool isPeer(std::string_view word) { return word == "unix:" || word == "unix" || isAddress(word); }

/// For a field that always has a port, and may have no brackets around IPv6.
inline std::string_view withoutPort(std::string_view field) { return field.substr(0, field.rfind(':')); }

/// The entry of an X-Forwarded-For list that the nearest proxy wrote.
inline std::string_view lastEntry(std::string_view list) { return text::trim(list.substr(list.rfind(',') + 1)); }

/// Removes and returns what is in the quotes that `text` starts with. Nothing if there are none, or they do not close.
inline std::optional<std::string_view> takeQuoted(std::string_view& text) {
  text = text::trim(text);
  if (!text.starts_with('"')) return std::nullopt;
  for (std::size_t end = 0; (end = text.find('"', end + 1)) != std::string_view::npos;) {
    const std::size_t backslashes = end - 1 - text.find_last_not_of('\\', end - 1);
    if (backslashes % 2 == 0) return text::take(text, end + 1).substr(1, end - 1);
  }
  return std::nullopt;
}

/// Splits at spaces, but not within quotes.
inline std::vector<std::string_view> splitFields(std::string_view text) {
  std::vector<std::string_view> fields;
  while (!text::trim(text).empty()) {
    const auto quoted = takeQuoted(text);
    fields.push_back(quoted ? *quoted : text::takeWord(text));
  }
  return fields;
}

/// Logs write 0, 000, -1 or "-" where no answer was sent.
inline std::optional<int> toStatus(double number) {
  return number >= 100 && number <= 599 ? std::optional{static_cast<int>(number)} : std::nullopt;
}

inline std::optional<int> parseStatus(std::string_view field) { return toStatus(parseNumber(field)); }

/// Reads "GET /a?b HTTP/1.1". What was not HTTP leaves the method and target empty.
inline void readRequestLine(std::string_view request, LogLine& line) {
  const std::string_view method = text::takeWord(request);
  const std::string_view target = text::takeWord(request);
  if (method == "-" || target.empty()) return;
  line.method = method;
  line.target = target;
  line.setHost(hostAsSent(method, target, {}));
}

}  // namespace replay
