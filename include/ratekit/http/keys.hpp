#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ratekit/detail/http/clients.hpp>
#include <ratekit/detail/http/cookie.hpp>
#include <ratekit/detail/http/host.hpp>
#include <ratekit/detail/http/path.hpp>
#include <ratekit/detail/vocabulary/sha1.hpp>

namespace ratekit::http {

/// Says whose limit a request counts against. An empty key stands for the client's address.
using KeyGenerator = std::function<std::string(const Request&)>;

namespace detail {
/// Secrets are not kept in memory or in Redis. The mark keeps a digest apart from any address.
inline std::string digestOf(std::string_view secret) {
  if (secret.empty()) return {};
  std::string digest(sha1Digits + 1, '#');
  writeSha1(secret, digest.data());
  return digest;
}

inline constexpr std::int64_t maxSegment = 100;

/// Marks a generator whose keys say nothing of who sent the request.
struct SharedKey {
  std::string operator()(const Request& request) const { return make(request); }
  KeyGenerator make;
};

/// Whether it is `sharedKey`, `byEndpoint`, `byHost`, `bySegment`, or `byAll` of only those.
inline bool isSharedKey(const KeyGenerator& key) {
#if defined(_LIBCPP_VERSION) && !defined(__cpp_rtti)
  // This std::function cannot tell what it holds, so see whether a request from nobody gets a whole key.
  std::string path;
  for (std::int64_t i = 0; i < maxSegment; ++i) path += "/a";
  const std::string made = key ? key({.path = path, .host = "a"}) : std::string{};
  return !made.empty() && made.find(addressMark) == std::string::npos;
#else
  return key.target<SharedKey>() != nullptr;
#endif
}
}  // namespace detail

/// The client's address: the peer, or what trusted proxies say. IPv6 is grouped by prefix.
inline KeyGenerator byAddress() {
  return [](const Request& /*request*/) { return std::string{}; };
}

/// The key that `byAddress` gives a client at `address`, which may have a port. Nothing if that is no IP address.
inline std::optional<std::string> addressKey(std::string_view address, int ipv6Prefix = 64) {
  const int length = detail::checkedIpv6Prefix(ipv6Prefix);
  const auto parsed = detail::Address::parse(address);
  return parsed ? std::optional{parsed->toKey(length)} : std::nullopt;
}

/// A digest of a header such as X-API-Key, or without one the address.
inline KeyGenerator byHeader(std::string_view name) {
  return [wanted = detail::checkedHeaderName(name)](const Request& request) {
    return detail::digestOf(request.header(wanted));
  };
}

/// A digest of the token in "Authorization: Bearer ...", or without one the address.
inline KeyGenerator byBearerToken() {
  return [](const Request& request) {
    std::string_view value = request.header("authorization");
    const std::string_view scheme = detail::takeWhile(value, [](char c) { return !detail::isSpace(c); });
    return detail::digestOf(detail::equalsIgnoringCase(scheme, "bearer") ? detail::trim(value) : "");
  };
}

/// A digest of the first value of a query parameter, decoded, or without one the address.
inline KeyGenerator byQuery(std::string_view name) {
  name = detail::trim(name);
  if (name.empty()) detail::fail("the query parameter has no name; expected one such as api_key");
  return [wanted = std::string{name}](const Request& request) {
    return detail::digestOf(detail::queryValue(request.query, wanted));
  };
}

/// A digest of the first value of a cookie, or without one the address. Letter case counts in its name.
inline KeyGenerator byCookie(std::string_view name) {
  name = detail::trim(name);
  const auto fitsName = [](char c) { return detail::isPrintable(c) && c != ' ' && c != '=' && c != ';' && c != ','; };
  if (name.empty() || !std::all_of(name.begin(), name.end(), fitsName)) {
    detail::fail("the cookie name ", detail::quote(name), " is not one such as sid");
  }
  return [wanted = std::string{name}](const Request& request) {
    return detail::digestOf(detail::cookieValue(request, wanted));
  };
}

/// The method and path, for all clients together.
inline KeyGenerator byEndpoint() {
  return detail::SharedKey{[](const Request& request) {
    std::string key;
    for (const char c : detail::routedMethod(request.method)) key += detail::toLower(c);
    return key.append(" ").append(detail::endpointPath(request.path));
  }};
}

/// One segment of the path that `byEndpoint` reads, counted from 1, for all clients together. Without it, the address.
inline KeyGenerator bySegment(std::int64_t number) {
  if (number < 1 || number > detail::maxSegment) {
    detail::fail("the segment is ", number, "; expected 1 to ", detail::maxSegment);
  }
  return detail::SharedKey{[number](const Request& request) {
    const std::string path = detail::endpointPath(request.path);
    std::string_view rest = path;
    for (std::int64_t i = 1; i < number; ++i) detail::takeSegment(rest);
    std::string key;
    detail::appendPercentEncoded(key, detail::takeSegment(rest), "");
    return key;
  }};
}

/// The host, in small letters and without its port, for all clients together. Without a readable one, the address.
inline KeyGenerator byHost() { return detail::SharedKey{&detail::hostOf}; }

/// One limit for everyone.
inline KeyGenerator sharedKey() {
  return detail::SharedKey{[](const Request& /*request*/) { return std::string{"shared"}; }};
}

/// One limit for each combination of keys, as in "203.0.113.7|get /search". An empty part stands for the address.
inline KeyGenerator byAll(std::vector<KeyGenerator> parts) {
  if (parts.empty()) detail::fail("the list of keys is empty; expected some such as ip and endpoint");
  if (parts.size() == 1 && parts.front()) return std::move(parts.front());
  const bool isShared = std::all_of(parts.begin(), parts.end(), detail::isSharedKey);
  KeyGenerator joined = [all = std::move(parts)](const Request& request) {
    std::string key;
    for (const KeyGenerator& generator : all) {
      if (!key.empty()) key += '|';
      const std::string part = generator ? generator(request) : std::string{};
      if (part.empty()) key += detail::addressMark;
      for (const char c : part) {
        if (c == '|' || c == '\\') key += '\\';  // or ("a|b", "c") would be ("a", "b|c")
        key += c;
      }
    }
    return key;
  };
  if (isShared) return detail::SharedKey{std::move(joined)};
  return joined;
}

/// Reads "ip", "bearer", "endpoint", "host", "shared", "header:NAME", "query:NAME", "cookie:NAME" or "segment:N".
inline KeyGenerator parseKey(std::string_view text) {
  const std::string tidied = detail::tidy(text);
  std::string_view name = tidied;
  const std::string_view kind = detail::trim(detail::takeUntil(name, ':'));
  if (detail::equalsIgnoringCase(kind, "header")) return byHeader(name);
  if (detail::equalsIgnoringCase(kind, "query")) return byQuery(name);
  if (detail::equalsIgnoringCase(kind, "cookie") && !name.empty()) return byCookie(name);
  if (detail::equalsIgnoringCase(kind, "segment")) {
    if (const auto number = detail::toInteger<std::int64_t>(detail::trim(name))) return bySegment(*number);
  }
  for (const auto& [word, generator] :
       {std::pair{"ip", &byAddress}, std::pair{"bearer", &byBearerToken}, std::pair{"endpoint", &byEndpoint},
        std::pair{"host", &byHost}, std::pair{"shared", &sharedKey}}) {
    if (name.empty() && detail::equalsIgnoringCase(kind, word)) return generator();
  }
  detail::fail("the key is ", detail::quote(tidied),
               "; expected ip, bearer, endpoint, host, shared, header:NAME, query:NAME, cookie:NAME or segment:N");
}

}  // namespace ratekit::http
