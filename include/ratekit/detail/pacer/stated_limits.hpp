#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <ratekit/detail/pacer/time_text.hpp>

// From a response's headers to what they say of the server's limits. What is unreadable is left out.

namespace ratekit::http::detail {

/// What a limit has done by its reset.
enum class Refill : std::uint8_t {
  Whole,   // it is whole again, perhaps all at once
  Steady,  // it is whole again, having refilled evenly
  Some,    // it has more than now
};

struct StatedLimit {
  std::string name;
  Refill refill = Refill::Whole;
  bool countsTokens = false;
  std::optional<Count> limit{};
  std::optional<Count> remaining{};  // never missing from what `limits()` returns
  std::optional<Nanos> reset{};      // from now
};

inline constexpr std::size_t maxStatedLimits = 16;

inline std::optional<Count> readCount(std::string_view text) noexcept {
  // Some servers count below zero, some write "598.0", and early drafts add policies, as in "100, 100;w=60".
  text = trim(text.substr(0, text.find_first_of(",;")));
  const bool isNegative = text.starts_with('-');
  const std::optional<Count> count = readDecimal(text.substr(isNegative ? 1 : 0), 1);
  return count ? std::optional{isNegative ? 0 : least(*count, maxCount)} : std::nullopt;
}

/// Like `takeUntil`, but a separator between quotes does not count. The result is trimmed.
inline std::string_view takeField(std::string_view& text, char separator) noexcept {
  std::size_t end = 0;
  for (bool isQuoted = false; end < text.size() && (isQuoted || text[end] != separator); ++end) {
    if (text[end] == '"') isQuoted = !isQuoted;
    if (text[end] == '\\' && isQuoted) ++end;
  }
  const std::string_view field = text.substr(0, end);
  text.remove_prefix(least(end + 1, text.size()));
  return trim(field);
}

/// The value of `name=` among fields, or nothing.
inline std::string_view parameter(std::string_view fields, char separator, std::string_view names) noexcept {
  while (!fields.empty()) {
    std::string_view field = takeField(fields, separator);
    if (isOneOf(trim(takeUntil(field, '=')), names)) return trim(field);
  }
  return {};
}

/// The headers of one response. `serverTime` is the server's time since 1970.
class ResponseHeaders {
 public:
  ResponseHeaders(std::span<const HeaderView> headers, Time serverTime) noexcept
      : headers_{headers}, serverTime_{serverTime} {}

  [[nodiscard]] static std::optional<Time> date(std::span<const HeaderView> headers) {
    return readDate(ResponseHeaders{headers, 0}.find("date"));
  }

  [[nodiscard]] std::optional<Nanos> retryAfter() const {
    if (const auto precise = readDecimal(find("retry-after-ms"), oneMillisecond)) return precise;
    return spanOrDate(find("retry-after"));
  }

  [[nodiscard]] std::vector<StatedLimit> limits() const {
    std::vector<StatedLimit> found;
    const auto add = [&found](StatedLimit stated) {
      if (!stated.remaining || found.size() == maxStatedLimits) return;
      for (const StatedLimit& other : found) {
        if (other.name == stated.name) return;
      }
      if (stated.limit && *stated.limit < *stated.remaining) stated.limit.reset();
      found.push_back(std::move(stated));
    };
    for (const Family& family : families) add(readFamily(family));
    add(readShopify());
    const std::string fields = joined("ratelimit");
    const std::string policies = joined("ratelimit-policy");
    add(readDraft07(fields));
    std::string_view items = fields;
    for (std::size_t i = 0; i < maxStatedLimits && !items.empty(); ++i) add(readNamed(takeField(items, ','), policies));
    return found;
  }

 private:
  /// Three headers, named by "limit", "remaining" or "reset" between a prefix and a suffix.
  struct Family {
    std::string_view prefix;
    std::string_view suffix;
    Refill refill;
    bool countsTokens;
    bool resetIsSince1970;
  };

  static constexpr std::array<Family, 9> families{{
      {"x-ratelimit-", "", Refill::Whole, false, true},             // GitHub, Discord
      {"x-rate-limit-", "", Refill::Whole, false, true},            // X
      {"ratelimit-", "", Refill::Whole, false, false},              // draft 06
      {"x-ratelimit-", "-requests", Refill::Steady, false, false},  // OpenAI
      {"x-ratelimit-", "-tokens", Refill::Steady, true, false},
      {"anthropic-ratelimit-requests-", "", Refill::Steady, false, false},
      {"anthropic-ratelimit-tokens-", "", Refill::Steady, true, false},
      {"anthropic-ratelimit-input-tokens-", "", Refill::Steady, true, false},
      {"anthropic-ratelimit-output-tokens-", "", Refill::Steady, true, false},
  }};

  [[nodiscard]] std::string_view find(std::string_view prefix, std::string_view word = {},
                                      std::string_view suffix = {}) const noexcept {
    for (const HeaderView& header : headers_) {
      const std::string_view name = trim(header.name);
      if (name.size() == prefix.size() + word.size() + suffix.size() &&
          equalsIgnoringCase(name.substr(0, prefix.size()), prefix) &&
          equalsIgnoringCase(name.substr(prefix.size(), word.size()), word) &&
          equalsIgnoringCase(name.substr(prefix.size() + word.size()), suffix)) {
        return trim(header.value);
      }
    }
    return {};
  }

  /// A list may be split across header lines.
  [[nodiscard]] std::string joined(std::string_view name) const {
    std::string list;
    for (const HeaderView& header : headers_) {
      if (equalsIgnoringCase(trim(header.name), name)) list.append(header.value).append(",");
    }
    return list;
  }

  [[nodiscard]] std::optional<Nanos> spanOrDate(std::string_view text) const {
    if (const auto span = readGoDuration(text)) return span;
    const std::optional<Time> time = readDate(text);
    return time ? std::optional{until(serverTime_, *time)} : std::nullopt;
  }

  /// Servers put seconds from now, and seconds or milliseconds since 1970, under the same names. The size tells them
  /// apart, except on a simulated clock that is still near 1970.
  [[nodiscard]] std::optional<Nanos> readReset(std::string_view text, bool isSince1970) const {
    const std::optional<Nanos> seconds = readDecimal(text, oneSecond);
    if (!seconds) return spanOrDate(text);
    if (*seconds == forever) return until(serverTime_, *readDecimal(text, oneMillisecond));
    const bool isDate = serverTime_ > maxPeriod ? *seconds > serverTime_ / 2 : isSince1970;
    return isDate ? until(serverTime_, *seconds) : *seconds;
  }

  [[nodiscard]] StatedLimit readFamily(const Family& family) const {
    const auto value = [&](std::string_view word) { return find(family.prefix, word, family.suffix); };
    const std::optional<Count> remaining = readCount(value("remaining"));
    if (!remaining) return {};
    const std::optional<Nanos> resetAfter = readDecimal(value("reset-after"), oneSecond);
    return {std::string{family.prefix}.append(family.suffix),
            family.refill,
            family.countsTokens,
            readCount(value("limit")),
            remaining,
            resetAfter ? resetAfter : readReset(value("reset"), family.resetIsSince1970)};
  }

  [[nodiscard]] StatedLimit readShopify() const {
    std::string_view text = find("x-shopify-shop-api-call-limit");
    const std::optional<Count> used = readCount(takeUntil(text, '/'));
    const std::optional<Count> size = readCount(text);
    if (!used || !size) return {};
    return {"shopify", Refill::Some, false, size, most(*size - *used, 0)};
  }

  /// `limit=5, remaining=2, reset=1`
  static StatedLimit readDraft07(std::string_view fields) {
    return {"ratelimit",
            Refill::Whole,
            false,
            readCount(parameter(fields, ',', "limit")),
            readCount(parameter(fields, ',', "remaining")),
            readDecimal(parameter(fields, ',', "reset"), oneSecond)};
  }

  /// `"day";r=2;t=1` or, from draft 12, `"day";a=2;w=1`, with the policy `"day";q=900;w=86400`.
  static StatedLimit readNamed(std::string_view item, std::string_view policies) {
    const std::string_view name = takeField(item, ';');
    std::string_view policy;
    while (!policies.empty() && policy.empty()) {
      std::string_view candidate = takeField(policies, ',');
      if (takeField(candidate, ';') == name) policy = candidate;
    }
    const std::optional<Nanos> reset = readDecimal(parameter(item, ';', "t w"), oneSecond);
    return {std::string{name},
            Refill::Some,
            equalsIgnoringCase(parameter(policy, ';', "qu"), "\"tokens\""),
            readCount(parameter(policy, ';', "q")),
            readCount(parameter(item, ';', "r a")),
            reset ? reset : readDecimal(parameter(policy, ';', "w"), oneSecond)};
  }

  std::span<const HeaderView> headers_;
  Time serverTime_;
};

}  // namespace ratekit::http::detail
