#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include <ratekit/http/verdict.hpp>
#include <ratekit/policy.hpp>

// From a Decision to headers and a body.

namespace ratekit::http::detail {

inline constexpr Nanos second = 1'000'000'000;

constexpr std::int64_t secondsUp(Nanos span) noexcept { return span / second + (span % second > 0 ? 1 : 0); }

/// A rule's name as a string of both JSON and RFC 9651, which agree on printable ASCII.
inline std::string quotedName(std::string_view name) {
  std::string quoted = "\"";
  for (const char c : name) {
    if (!isPrintable(c)) fail("the rule name ", quote(name), " is not printable ASCII, which headers need");
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted += '"';
}

/// The digits are written in place: moving a string that was just written byte by byte stalls the processor.
inline void addNumber(std::vector<Header>& headers, std::string_view name, std::int64_t number) {
  struct Numeric {
    std::string_view name;
    std::int64_t number;
    explicit operator Header() const { return {name, std::to_string(number)}; }
  };
  headers.emplace_back(Numeric{name, number});
}

inline void addGitHubHeaders(std::vector<Header>& headers, const Decision& decision, Time wallClock) {
  addNumber(headers, "X-RateLimit-Limit", decision.limit);
  addNumber(headers, "X-RateLimit-Remaining", decision.remaining);
  const Time reset = after(wallClock, decision.resetAfter.count());
  if (reset != forever) addNumber(headers, "X-RateLimit-Reset", secondsUp(reset));
}

/// A number after its label, as in ";w=60". Both are left out if the number is negative.
struct Labelled {
  std::string_view label;
  std::int64_t number;
};

inline void addFields(std::vector<Header>& headers, std::string_view name, std::string_view start,
                      std::initializer_list<Labelled> fields) {
  std::array<char, 96> text{};  // three short labels and numbers
  char* end = text.data();
  for (const auto& [label, number] : fields) {
    if (number < 0) continue;
    end = std::copy(label.begin(), label.end(), end);
    end = std::to_chars(end, end + 15, least(number, maxCount - 1)).ptr;  // RFC 9651 allows 15 digits
  }
  Header& header = headers.emplace_back();
  header.name = name;
  header.value.append(start).append(text.data(), static_cast<std::size_t>(end - text.data()));
}

/// A window, or the time that a bucket takes to refill. -1 if that is no whole number of seconds.
inline std::int64_t windowSeconds(const Policy& policy) {
  const Nanos window = divideUp(product(policy.capacity(), policy.rate().period().count()), policy.rate().count());
  return window > 0 && window % second == 0 ? window / second : -1;
}

inline void addIetfHeaders(std::vector<Header>& headers, Dialect dialect, const Decision& decision,
                           std::string_view name, const Policy& policy, [[maybe_unused]] Nanos untilMore) {
  // A client that is refused must not be told to wait longer here than by Retry-After.
  const auto wait = decision.allowed ? decision.resetAfter : decision.retryAfter;
  const std::int64_t reset = wait == never ? -1 : secondsUp(wait.count());
  const bool named = dialect >= Dialect::IetfDraft10;
  if (dialect == Dialect::IetfDraft06) {
    addFields(headers, "RateLimit-Limit", "", {{"", decision.limit}});
    addFields(headers, "RateLimit-Remaining", "", {{"", decision.remaining}});
    if (reset >= 0) addNumber(headers, "RateLimit-Reset", reset);
  } else if (dialect == Dialect::IetfDraft07) {
    addFields(headers, "RateLimit", "",
              {{"limit=", decision.limit}, {", remaining=", decision.remaining}, {", reset=", reset}});
  } else if (dialect == Dialect::IetfDraft10) {
    addFields(headers, "RateLimit", name, {{";r=", decision.remaining}, {";t=", reset}});
  } else {
    addFields(headers, "RateLimit", name, {{";a=", decision.remaining}, {";w=", reset}});
  }
  addFields(headers, "RateLimit-Policy", named ? name : "",
            {{named ? ";q=" : "", decision.limit}, {";w=", windowSeconds(policy)}});
}

/// Makes a refusal of `verdict`, with a body after RFC 9457.
inline void refuse(Verdict& verdict, const Decision& decision, const std::string& name, bool storeIsDown) {
  verdict.allowed = false;
  verdict.status = storeIsDown ? 503 : 429;
  if (decision.retryAfter != never) addNumber(verdict.headers, "Retry-After", secondsUp(decision.retryAfter.count()));
  verdict.contentType.append("application/problem+json");
  verdict.body.reserve(160 + name.size());
  verdict.body.append(R"({"type":"https://iana.org/assignments/http-problem-types#)")
      .append(storeIsDown ? R"(temporary-reduced-capacity","title":"Service Unavailable","status":503)"
                          : R"(quota-exceeded","title":"Too Many Requests","status":429)")
      .append(R"(,"violated-policies":[)")
      .append(name)
      .append("]}");
}

}  // namespace ratekit::http::detail
