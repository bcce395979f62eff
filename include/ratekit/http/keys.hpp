#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <ratekit/detail/http/clients.hpp>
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

/// The method and path, for all clients together.
inline KeyGenerator byEndpoint() {
  return [](const Request& request) {
    std::string key;
    for (const char c : detail::routedMethod(request.method)) key += detail::toLower(c);
    return key.append(" ").append(detail::normalPath(detail::beforeNul(request.path)));
  };
}

/// One limit for everyone.
inline KeyGenerator sharedKey() {
  return [](const Request& /*request*/) { return std::string{"shared"}; };
}

/// Reads "ip", "bearer", "endpoint", "shared", "header:NAME" or "query:NAME".
inline KeyGenerator parseKey(std::string_view text) {
  const std::string tidied = detail::tidy(text);
  std::string_view name = tidied;
  const std::string_view kind = detail::trim(detail::takeUntil(name, ':'));
  if (detail::equalsIgnoringCase(kind, "header")) return byHeader(name);
  if (detail::equalsIgnoringCase(kind, "query")) return byQuery(name);
  for (const auto& [word, generator] : {std::pair{"ip", &byAddress}, std::pair{"bearer", &byBearerToken},
                                        std::pair{"endpoint", &byEndpoint}, std::pair{"shared", &sharedKey}}) {
    if (name.empty() && detail::equalsIgnoringCase(kind, word)) return generator();
  }
  detail::fail("the key is ", detail::quote(tidied),
               "; expected ip, bearer, endpoint, shared, header:NAME or query:NAME");
}

}  // namespace ratekit::http
