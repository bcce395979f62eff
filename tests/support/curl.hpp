#pragma once

#include <algorithm>
#include <string>

#include <ratekit/detail/vocabulary/text.hpp>

#include "process.hpp"

/// A response as curl shows it.
struct Answer {
  std::string text;

  [[nodiscard]] int status() const { return text.size() > 12 ? std::stoi(text.substr(9, 3)) : 0; }
  [[nodiscard]] std::string body() const { return text.substr(text.find("\r\n\r\n") + 4); }

  /// All values of a header, joined by " | ".
  [[nodiscard]] std::string header(const std::string& name) const {
    std::string values;
    for (std::string_view rest = text, line; (line = ratekit::detail::takeUntil(rest, '\n')).size() > 1;) {
      if (!ratekit::detail::equalsIgnoringCase(ratekit::detail::takeUntil(line, ':'), name)) continue;
      values.append(values.empty() ? "" : " | ").append(ratekit::detail::trim(line));
    }
    return values;
  }
};

inline Answer curl(int port, const std::string& path = "/", const std::string& options = "") {
  return {shell("curl -q -si --noproxy '*' --max-time 20 --path-as-is " + options +
                " 'http://127.0.0.1:" + std::to_string(port) + path + "'")
              .output};
}
