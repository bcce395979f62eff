#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ratekit/detail/pacer/call_record.hpp>
#include <ratekit/detail/pacer/time_text.hpp>

// From a response's headers to what they say of the server's limits. What is unreadable or makes no sense is left out.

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
  CostUnit unit = CostUnit::Calls;
  std::optional<Count> limit{};
  std::optional<Count> remaining{};  // never missing from `Statement::limits`
  std::optional<Nanos> reset{};      // from now
};

inline constexpr std::size_t maxStatedLimits = 16;

/// What one response says.
struct Statement {
  std::vector<StatedLimit> limits;
  std::optional<Nanos> retryAfter;
  Nanos bareReset = 0;  // the latest reset of the limits that do not say what remains

  void add(StatedLimit stated) {
    // Some servers count below zero until the reset. Others write -1 or 0 for a limit that they do not state.
    const bool isPlaceholder = stated.remaining.value_or(1) <= 0 &&
                               (stated.limit.value_or(0) < 0 ||
                                (stated.reset.value_or(0) == 0 && (*stated.remaining < 0 || stated.limit == 0)));
    if (!stated.remaining || isPlaceholder) {
      bareReset = most(bareReset, stated.reset.value_or(0));
      return;
    }
    if (limits.size() == maxStatedLimits) return;
    stated.remaining = most(*stated.remaining, 0);
    if (stated.limit && *stated.limit < *stated.remaining) stated.limit.reset();
    // A proxy and the server behind it may each state a limit under one name.
    for (const StatedLimit& other : limits) {
      if (other.name == stated.name) stated.name += '+';
    }
    limits.push_back(std::move(stated));
  }
};

/// Some servers write "598.0", and some add parameters, as in "76;w=21600".
inline std::optional<Count> readCount(std::string_view text) noexcept {
  text = trim(takeUntil(text, ';'));
  const bool isNegative = text.starts_with('-');
  const std::optional<Count> count = readDecimal(text.substr(isNegative ? 1 : 0), 1);
  return count ? std::optional{least(*count, maxCount) * (isNegative ? -1 : 1)} : std::nullopt;
}

/// Removes and returns the first of a header's values. The comma after the weekday of a date does not end one.
inline std::string_view takeValue(std::string_view& list) noexcept {
  std::size_t end = list.find(',');
  const std::string_view first = trim(list.substr(0, end));
  if (end != std::string_view::npos && (isOneOf(first, "Mon Tue Wed Thu Fri Sat Sun") || first.ends_with("day")))
    end = list.find(',', end + 1);
  const std::string_view value = list.substr(0, end);
  list.remove_prefix(least(value.size() + 1, list.size()));
  return trim(value);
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

/// The value of `name=` among fields, or nothing. The first `skip` of that name are passed over.
inline std::string_view parameter(std::string_view fields, char separator, std::string_view names,
                                  std::size_t skip = 0) noexcept {
  while (!fields.empty()) {
    std::string_view field = takeField(fields, separator);
    if (isOneOf(trim(takeUntil(field, '=')), names) && skip-- == 0) return trim(field);
  }
  return {};
}

/// The headers of one response. `serverTime` is the server's time since 1970.
///
/// Any header may have several values, on several lines or joined by commas.
class ResponseHeaders {
 public:
  ResponseHeaders(std::span<const HeaderView> headers, Time serverTime) noexcept
      : headers_{headers}, serverTime_{serverTime} {}

  [[nodiscard]] static std::optional<Time> date(std::span<const HeaderView> headers) {
    return ResponseHeaders{headers, 0}.greatest("date", readDate);
  }

  /// A cache also writes `Age: 0` on what it has just fetched.
  [[nodiscard]] static bool isCached(std::span<const HeaderView> headers) {
    return ResponseHeaders{headers, 0}.greatest("age", readCount).value_or(0) > 0;
  }

  [[nodiscard]] Statement read() const {
    Statement said;
    said.retryAfter = greatest("retry-after-ms", [](std::string_view ms) { return readDecimal(ms, oneMillisecond); });
    if (!said.retryAfter)
      said.retryAfter = greatest("retry-after", [this](std::string_view text) { return spanOrDate(text); });
    for (const Family& family : families) readFamily(family, said);

    const std::string shopify = joined("x-shopify-shop-api-call-limit");
    for (std::string_view values = shopify; !values.empty();) said.add(readShopify(takeValue(values)));

    const std::string fields = joined("ratelimit");
    const std::string policies = joined("ratelimit-policy");
    std::string_view items = fields;
    for (std::size_t i = 0; i < maxStatedLimits && !items.empty(); ++i) {
      said.add(readDraft07(fields, i));
      said.add(readNamed(takeField(items, ','), policies));
    }
    return said;
  }

 private:
  /// Three headers, named by "limit", "remaining" or "reset" between a prefix and a suffix.
  struct Family {
    std::string_view prefix;
    std::string_view suffix;
    Refill refill;
    CostUnit unit;
    bool resetIsSince1970;
  };

  static constexpr std::array<Family, 9> families{{
      {"x-ratelimit-", "", Refill::Whole, CostUnit::Calls, true},             // GitHub, Discord
      {"x-rate-limit-", "", Refill::Whole, CostUnit::Calls, true},            // X
      {"ratelimit-", "", Refill::Whole, CostUnit::Calls, false},              // draft 06
      {"x-ratelimit-", "-requests", Refill::Steady, CostUnit::Calls, false},  // OpenAI
      {"x-ratelimit-", "-tokens", Refill::Steady, CostUnit::Tokens, false},
      {"anthropic-ratelimit-requests-", "", Refill::Steady, CostUnit::Calls, false},
      {"anthropic-ratelimit-tokens-", "", Refill::Steady, CostUnit::Tokens, false},
      {"anthropic-ratelimit-input-tokens-", "", Refill::Steady, CostUnit::InputTokens, false},
      {"anthropic-ratelimit-output-tokens-", "", Refill::Steady, CostUnit::OutputTokens, false},
  }};

  /// All the values of a header, each followed by a comma.
  [[nodiscard]] std::string joined(std::string_view prefix, std::string_view word = {},
                                   std::string_view suffix = {}) const {
    std::string list;
    for (const HeaderView& header : headers_) {
      const std::string_view name = trim(header.name);
      if (name.size() == prefix.size() + word.size() + suffix.size() &&
          equalsIgnoringCase(name.substr(0, prefix.size()), prefix) &&
          equalsIgnoringCase(name.substr(prefix.size(), word.size()), word) &&
          equalsIgnoringCase(name.substr(prefix.size() + word.size()), suffix)) {
        list.append(header.value).append(",");
      }
    }
    return list;
  }

  /// The greatest of a header's values that `readValue` can read.
  template <class Read>
  [[nodiscard]] std::optional<std::int64_t> greatest(std::string_view name, Read readValue) const {
    const std::string list = joined(name);
    std::optional<std::int64_t> found;
    for (std::string_view values = list; !values.empty();) found = most(found, readValue(takeValue(values)));
    return found;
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

  /// The values at one position in the headers make one limit. A header that has run out repeats its last.
  void readFamily(const Family& family, Statement& said) const {
    const auto list = [&](std::string_view word) { return joined(family.prefix, word, family.suffix); };
    const std::array lists{list("remaining"), list("limit"), list("reset"), list("reset-after")};
    if (lists[0].empty() && lists[2].empty() && lists[3].empty()) return;
    std::array<std::string_view, 4> rest{lists[0], lists[1], lists[2], lists[3]};
    std::array<std::string_view, 4> values{};
    do {
      for (std::size_t i = 0; i < rest.size(); ++i) {
        if (!rest[i].empty()) values[i] = takeValue(rest[i]);
      }
      const auto [remaining, limit, resetAt, resetAfter] = values;
      std::optional<Nanos> reset = readDecimal(resetAfter, oneSecond);
      if (!reset) reset = readReset(resetAt, family.resetIsSince1970);
      const Refill refill = reset ? family.refill : Refill::Some;
      // Docker Hub names only the length of its window.
      if (!reset) reset = readDecimal(parameter(remaining, ';', "w"), oneSecond);
      if (!reset) reset = readDecimal(parameter(limit, ';', "w"), oneSecond);
      said.add({std::string{family.prefix}.append(family.suffix), refill, family.unit, readCount(limit),
                readCount(remaining), reset});
    } while (!rest[0].empty());
  }

  /// `32/40`
  static StatedLimit readShopify(std::string_view text) {
    const std::optional<Count> used = readCount(takeUntil(text, '/'));
    const std::optional<Count> size = readCount(text);
    if (!used || !size || *used < 0) return {};
    return {"shopify", Refill::Some, CostUnit::Calls, size, most(*size - *used, 0)};
  }

  /// The `nth` of `limit=5, remaining=2, reset=1`.
  static StatedLimit readDraft07(std::string_view fields, std::size_t nth) {
    return {"ratelimit",
            Refill::Whole,
            CostUnit::Calls,
            readCount(parameter(fields, ',', "limit", nth)),
            readCount(parameter(fields, ',', "remaining", nth)),
            readDecimal(parameter(fields, ',', "reset", nth), oneSecond)};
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
    const std::string_view unit = parameter(policy, ';', "qu");
    const bool countsTokens = isOneOf(unit, R"("tokens" tokens)");
    const bool countsCalls = unit.empty() || isOneOf(unit, R"("requests" requests "request" "concurrent-requests")");
    std::optional<Count> remaining = readCount(parameter(item, ';', "r a"));
    // What a call costs in another unit, such as bytes, is not known. Such a limit matters only once it is spent.
    if (!countsTokens && !countsCalls && remaining != 0) remaining.reset();
    return {std::string{name},
            Refill::Some,
            countsTokens ? CostUnit::Tokens : CostUnit::Calls,
            readCount(parameter(policy, ';', "q")),
            remaining,
            reset ? reset : readDecimal(parameter(policy, ';', "w"), oneSecond)};
  }

  std::span<const HeaderView> headers_;
  Time serverTime_;
};

}  // namespace ratekit::http::detail
