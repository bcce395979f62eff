#pragma once

#include <charconv>
#include <string>
#include <string_view>

#include "../support/text.hpp"

namespace gate {

/// A request's target, as it was sent.
struct Target {
  explicit Target(std::string_view whole) : query{text::takeUntil(whole, '#')} { path = text::takeUntil(query, '?'); }

  std::string_view path;
  std::string_view query;
};

/// A percent sign without two hex digits stands for itself, as in the library's own adapters.
inline std::string percentDecoded(std::string_view encoded) {
  std::string decoded;
  while (true) {
    decoded += text::take(encoded, encoded.find('%'));
    if (encoded.empty()) return decoded;
    const std::string_view digits = encoded.substr(1, 2);
    unsigned char byte = 0;
    const bool isEscape =
        std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr - digits.data() == 2;
    decoded += isEscape ? static_cast<char>(byte) : '%';
    encoded.remove_prefix(isEscape ? 3 : 1);
  }
}

}  // namespace gate
