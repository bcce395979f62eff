#pragma once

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

/// ";w=60" for a window, or for the time that a bucket takes to refill. Empty if that is no whole number of seconds.
inline std::string windowParameter(const Policy& policy) {
  const Nanos window = divideUp(product(policy.capacity(), policy.rate().period().count()), policy.rate().count());
  return window > 0 && window % second == 0 ? std::string{";w="}.append(std::to_string(window / second)) : "";
}

inline void addIetfHeaders(std::vector<Header>& headers, Dialect dialect, const Decision& decision,
                           const std::string& name, const Policy& policy) {
  const auto integer = [](Count n) { return std::to_string(least(n, maxCount - 1)); };  // RFC 9651 allows 15 digits
  const std::string limit = integer(decision.limit);
  const std::string remaining = integer(decision.remaining);
  // A client that is refused must not be told to wait longer here than by Retry-After.
  const auto wait = decision.allowed ? decision.resetAfter : decision.retryAfter;
  const auto reset = [&](std::string label) {
    return wait == never ? "" : label.append(std::to_string(secondsUp(wait.count())));
  };

  if (dialect == Dialect::IetfDraft06) {
    headers.push_back({"RateLimit-Limit", limit});
    headers.push_back({"RateLimit-Remaining", remaining});
    if (wait != never) headers.push_back({"RateLimit-Reset", reset("")});
  } else if (dialect == Dialect::IetfDraft07) {
    headers.push_back({"RateLimit", "limit=" + limit + ", remaining=" + remaining + reset(", reset=")});
  } else {
    const bool renamed = dialect == Dialect::IetfDraft12;
    headers.push_back({"RateLimit", name + (renamed ? ";a=" : ";r=") + remaining + reset(renamed ? ";w=" : ";t=")});
  }
  headers.push_back(
      {"RateLimit-Policy", (dialect >= Dialect::IetfDraft10 ? name + ";q=" : "") + limit + windowParameter(policy)});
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
