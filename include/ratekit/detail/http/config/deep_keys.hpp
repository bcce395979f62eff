#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string_view>

#include <ratekit/detail/http/config/toml_fields.hpp>

// toml++ takes a stack frame for each dot of a key such as a.b.c, without a limit, and nested keys add up.
//
// Only a parser knows where a string or a comment ends, so nothing here is skipped as one. The count rests on what
// holds everywhere: a key lies on one line, and is a [header] or is followed by "=". It can only be too high.

namespace ratekit::http::detail {

/// At least as many as the line has in long keys. Short keys are harmless, since toml++ limits the nesting of values.
inline std::size_t dotsInLongKeys(std::string_view line) noexcept {
  constexpr std::size_t mostInShortKey = 8;
  const std::size_t firstMark = line.find_first_of("[=#\"'");
  if (firstMark != std::string_view::npos && line[firstMark] == '[') {
    const auto inHeader = static_cast<std::size_t>(std::count(line.begin(), line.end(), '.'));
    return inHeader > mostInShortKey ? inHeader : 0;
  }

  std::size_t counted = 0;
  std::size_t uncounted = 0;
  std::size_t inKey = 0;  // of the uncounted, those that belong to a key if it ends here
  for (const char c : line) {
    if (c == '.') ++uncounted, ++inKey;
    if (c == '"' || c == '\'') inKey = uncounted;  // a quoted part may have held any of the separators below
    if (c == '=' && inKey > mostInShortKey) {
      counted += inKey;
      uncounted -= inKey;
    }
    if (c == '=' || c == ',' || c == '{') inKey = 0;
  }
  return counted;
}

inline std::optional<ConfigError> findDeepKey(std::string_view text) {
  constexpr std::size_t mostDots = 3000;
  std::size_t dots = 0;
  for (std::size_t number = 1; !text.empty(); ++number) {
    dots += dotsInLongKeys(takeUntil(text, '\n'));
    if (dots > mostDots)
      return ConfigError{number, "the keys up to here have over 3000 dots; expected keys such as plans.pro"};
  }
  return std::nullopt;
}

}  // namespace ratekit::http::detail
