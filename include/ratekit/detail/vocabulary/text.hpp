#pragma once

#include <charconv>
#include <concepts>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

#include <ratekit/detail/vocabulary/config.hpp>
#include <ratekit/parsed.hpp>

namespace ratekit::detail {

inline constexpr std::size_t maxTextBytes = 1024;

constexpr bool isDigit(char c) noexcept { return c >= '0' && c <= '9'; }
constexpr bool isSpace(char c) noexcept { return c == ' ' || (c >= '\t' && c <= '\r'); }
constexpr char toLower(char c) noexcept { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }
constexpr bool isLetter(char c) noexcept { return toLower(c) >= 'a' && toLower(c) <= 'z'; }
constexpr bool isPrintable(char c) noexcept { return c >= ' ' && c <= '~'; }

constexpr bool equalsIgnoringCase(std::string_view a, std::string_view b) noexcept {
  if (a.size() != b.size()) return false;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (toLower(a[i]) != toLower(b[i])) return false;
  }
  return true;
}

constexpr std::string_view trim(std::string_view text) noexcept {
  while (!text.empty() && isSpace(text.front())) text.remove_prefix(1);
  while (!text.empty() && isSpace(text.back())) text.remove_suffix(1);
  return text;
}

/// Removes and returns the leading characters that satisfy `belongs`.
template <std::predicate<char> Predicate>
constexpr std::string_view takeWhile(std::string_view& text, Predicate belongs) noexcept {
  std::size_t size = 0;
  while (size < text.size() && belongs(text[size])) ++size;
  const std::string_view taken = text.substr(0, size);
  text.remove_prefix(size);
  return taken;
}

/// Removes and returns what precedes the first `separator`, or everything. The separator goes too.
constexpr std::string_view takeUntil(std::string_view& text, char separator) noexcept {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(least(taken.size() + 1, text.size()));
  return taken;
}

/// Whether `word` is one of the space-separated `names`, in any case.
constexpr bool isOneOf(std::string_view word, std::string_view names) noexcept {
  while (!names.empty()) {
    if (equalsIgnoringCase(word, takeUntil(names, ' '))) return true;
  }
  return false;
}

/// The number that is the whole of `text`.
template <std::integral Integer>
std::optional<Integer> toInteger(std::string_view text, int base = 10) noexcept {
  Integer value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

inline void appendHex(std::string& out, char byte) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  out += digits[static_cast<unsigned char>(byte) >> 4U];
  out += digits[static_cast<unsigned char>(byte) & 15U];
}

/// Someone's text made fit for a message: in quotes, short, and on one line.
RATEKIT_DETAIL_COLD inline std::string quote(std::string_view text) {
  constexpr std::size_t shown = 80;
  std::string out = "\"";
  for (const char c : text.substr(0, shown)) {
    if (isPrintable(c)) {
      out += c;
    } else {
      appendHex(out += "\\x", c);
    }
  }
  return out += text.size() > shown ? "...\"" : "\"";
}

/// Typed text without what editors and web pages slip in: a byte-order mark, no-break spaces, outer blanks.
RATEKIT_DETAIL_COLD inline std::string tidy(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  std::string out;
  while (!text.empty()) {
    const bool noBreak = text.starts_with("\xC2\xA0");
    out += noBreak ? ' ' : text.front();
    text.remove_prefix(noBreak ? 2 : 1);
  }
  return std::string{trim(out)};
}

template <class... Parts>
RATEKIT_DETAIL_COLD ParseError parseError(const Parts&... parts) {
  std::string message = "ratekit: ";
  (message.append(parts), ...);
  return {std::move(message)};
}

RATEKIT_DETAIL_COLD inline ParseError tooLong(std::string_view what, std::string_view text) {
  return parseError(what, " is ", std::to_string(text.size()), " bytes long; expected at most ",
                    std::to_string(maxTextBytes));
}

}  // namespace ratekit::detail
