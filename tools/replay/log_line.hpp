#pragma once

#include <algorithm>
#include <forward_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include <ratekit/http/request.hpp>

#include "library_details.hpp"
#include "timestamp.hpp"

namespace replay {

inline constexpr std::string_view forwardedFor = "X-Forwarded-For";

/// One request, as far as a log tells it. What it does not tell is empty. Valid until the next line is parsed.
struct LogLine {
  std::string_view client;
  std::string_view peer;  // where the log names a proxy apart from the client that it speaks for
  Time time;              // of arrival
  std::string_view method;
  std::string_view target;  // the path and query, as sent
  std::string_view host;    // with or without its port
  std::optional<int> status;
  std::optional<Duration> duration;
  std::vector<ratekit::http::HeaderView> headers;
  std::string_view headersLogged;  // the names of those that the format shows whenever they are sent, or "*" for all
  std::vector<std::string_view> headersHidden;  // sent, but redacted
  std::string_view assumption;                  // made in reading the line, which the user must hear of
  bool forwardedForIsUnnamed = false;           // that header was recognised by its place and its looks only
  bool hostIsUnnamed = false;                   // and so was the host
  std::forward_list<std::string> decoded;       // owns the text that is not in the line as it stands

  /// Leaves out a header that the log marks as absent or hidden. All clients would share such a value as their key.
  void addHeader(std::string_view name, std::string_view value) {
    if (value == "REDACTED") {
      headersHidden.push_back(name);
    } else if (!value.empty() && value != "-") {
      headers.push_back({name, value});
    }
  }

  void setHost(std::string_view value) { host = value == "-" ? std::string_view{} : value; }

  /// Whether the line has that header's value, or shows that it was not sent.
  [[nodiscard]] bool tellsHeader(std::string_view name) const {
    if (!header(name).empty()) return true;
    const auto isIt = [&](std::string_view hidden) { return equalsIgnoringCase(hidden, name); };
    if (std::any_of(headersHidden.begin(), headersHidden.end(), isIt)) return false;
    return headersLogged == "*" || isOneOf(name, headersLogged);
  }

  [[nodiscard]] std::string_view header(std::string_view name) const {
    return ratekit::http::Request{.headers = headers}.header(name);
  }

  /// Whether `address` looks like a proxy: it brought an X-Forwarded-For that does not name it.
  [[nodiscard]] bool forwardsForAnother(std::string_view address) const {
    const std::string_view list = header(forwardedFor);
    return !list.empty() && list.find(address) == std::string_view::npos;
  }
};

struct Unreadable {
  std::string_view cause;
};

/// From one format: the line is not in this format. From the `LineParser`: it holds no request, and rightly so.
struct Nothing {};

using Parsed = std::variant<Nothing, Unreadable, LogLine>;

inline constexpr Unreadable badTime{"its time cannot be read"};
inline constexpr Unreadable badClient{"its client is no IP address"};

}  // namespace replay
