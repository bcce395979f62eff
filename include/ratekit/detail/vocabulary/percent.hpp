#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <ratekit/detail/vocabulary/text.hpp>

namespace ratekit::detail {

/// Appends `text`, with %XX for spaces, all that is not printable ASCII, the percent sign, and anything in `reserved`.
inline void appendPercentEncoded(std::string& out, std::string_view text, std::string_view reserved) {
  for (const char c : text) {
    if (isPrintable(c) && c != ' ' && c != '%' && reserved.find(c) == std::string_view::npos) {
      out += c;
    } else {
      appendHex(out += '%', c);
    }
  }
}

/// A percent sign without two hex digits stands for itself.
inline std::string percentDecoded(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const auto byte =
        text.front() == '%' && text.size() >= 3 ? toInteger<std::uint8_t>(text.substr(1, 2), 16) : std::nullopt;
    out += byte ? static_cast<char>(*byte) : text.front();
    text.remove_prefix(byte ? 3 : 1);
  }
  return out;
}

}  // namespace ratekit::detail
