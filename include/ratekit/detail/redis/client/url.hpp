#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ratekit/detail/redis/client/credential_source.hpp>
#include <ratekit/detail/redis/client/tls_session.hpp>
#include <ratekit/detail/vocabulary/percent.hpp>
#include <ratekit/detail/vocabulary/text.hpp>
#include <ratekit/parsed.hpp>

namespace ratekit::redis::detail {

using namespace ratekit::detail;

struct Endpoint {
  std::string host;  // or the path of a unix socket
  int port = 0;      // 0 for a unix socket

  [[nodiscard]] std::string toString() const { return port == 0 ? host : host + ':' + std::to_string(port); }
};

struct Login {
  std::string user;
  std::string password;
  unsigned database = 0;
  std::shared_ptr<CredentialSource> source{};  // if set, it has the present user and password
};

struct Url {
  std::vector<Endpoint> endpoints;  // servers, or sentinels
  Login login;
  std::string primaryName;  // empty without Sentinel
  Login sentinelLogin;
  bool asksForTls = false;
  TlsSessionFactory tls{};  // set by `urlOf`, exactly if `asksForTls`
  bool isSharded = false;   // the server is a proxy, which spreads keys over others
};

/// No message quotes the URL: in one that is malformed, any part may be the password.
class UrlParser {
 public:
  static Parsed<Url> parse(std::string_view typed) {
    if (typed.size() > 4 * maxTextBytes) return parseError("the Redis URL is over 4096 bytes long");
    UrlParser parser;
    if (const char* problem = parser.read(tidy(typed))) return parseError("the Redis URL ", problem);
    for (const Endpoint& endpoint : parser.url_.endpoints) {
      if (endpoint.host.find('\0') != std::string::npos)
        return parseError("the Redis URL has a NUL in its host or path");
    }
    return parser.url_;
  }

 private:
  using Problem = const char*;

  Problem read(std::string_view text) {
    const std::string_view scheme = takeUntil(text, ':');
    url_.asksForTls = isOneOf(scheme, "rediss valkeys rediss+sentinel");
    const bool local = isOneOf(scheme, "unix redis+unix");
    const bool sentinel = isOneOf(scheme, "redis+sentinel rediss+sentinel");
    if (!text.starts_with("//") || !(local || sentinel || url_.asksForTls || isOneOf(scheme, "redis valkey"))) {
      return "must start with redis://, rediss://, redis+sentinel://, rediss+sentinel:// or unix://";
    }
    text.remove_prefix(2);

    if (const std::size_t at = text.rfind('@'); at != std::string_view::npos && !text.starts_with('/')) {
      std::string_view login = text.substr(0, at);
      if (login.find('?') != std::string_view::npos && login.find('=') != std::string_view::npos) {
        return "is ambiguous; in a password, write @ as %40 and ? as %3F";
      }
      if (login.find(':') == std::string_view::npos) return "is ambiguous; write :PASSWORD@ or USER:PASSWORD@";
      url_.login.user = percentDecoded(takeUntil(login, ':'));
      url_.login.password = percentDecoded(login);
      text.remove_prefix(at + 1);
    }

    std::string_view place = takeUntil(text, '?');
    if (local) {
      url_.endpoints.push_back({percentDecoded(place)});
      if (place.empty() || url_.endpoints[0].host.size() > 103) return "needs a socket path of 1 to 103 bytes";
      return readQuery(text);
    }
    if (const Problem problem = readHosts(takeUntil(place, '/'), sentinel ? 26379 : 6379)) return problem;
    if (sentinel) url_.primaryName = percentDecoded(takeUntil(place, '/'));
    if (sentinel && url_.primaryName.empty()) return "needs the primary's name, as in redis+sentinel://host/mymaster";
    if (const Problem problem = place.empty() ? nullptr : readDatabase(place)) return problem;
    return readQuery(text);
  }

  Problem readHosts(std::string_view list, int defaultPort) {
    do {
      std::string_view rest = trim(takeUntil(list, ','));
      const bool bracketed = rest.starts_with('[') && rest.find(']') != std::string_view::npos;
      const std::string_view host = bracketed ? takeUntil(rest, ']').substr(1) : rest.substr(0, rest.find(':'));
      if (!bracketed) rest.remove_prefix(host.size());
      std::string_view odd = host;
      takeWhile(odd, [](char c) {
        return isLetter(c) || isDigit(c) || std::string_view{".-_:%"}.find(c) != std::string_view::npos;
      });
      if (host.empty() || !odd.empty()) return "has no valid host; write an IPv6 address in brackets";
      const int port = rest.empty()          ? defaultPort
                       : rest.front() == ':' ? toInteger<std::uint16_t>(rest.substr(1)).value_or(0)
                                             : 0;
      if (port == 0) return "has a port that is not a number from 1 to 65535";
      url_.endpoints.push_back({percentDecoded(host), port});
    } while (!list.empty());
    return nullptr;
  }

  Problem readDatabase(std::string_view text) {
    const auto database = toInteger<unsigned>(text);
    url_.login.database = database.value_or(0);
    return database ? nullptr : "has a database that is not a number";
  }

  Problem readQuery(std::string_view query) {
    while (!query.empty()) {
      std::string_view value = takeUntil(query, '&');
      const std::string_view name = takeUntil(value, '=');
      std::string* text = isOneOf(name, "user username")       ? &url_.login.user
                          : isOneOf(name, "password")          ? &url_.login.password
                          : isOneOf(name, "sentinel-user")     ? &url_.sentinelLogin.user
                          : isOneOf(name, "sentinel-password") ? &url_.sentinelLogin.password
                                                               : nullptr;
      if (text != nullptr) {
        *text = percentDecoded(value);
      } else if (isOneOf(name, "sharded")) {
        if (!isOneOf(value, "true false")) return "has a bad value for sharded; expected sharded=true or sharded=false";
        url_.isSharded = isOneOf(value, "true");
      } else if (!isOneOf(name, "db")) {
        return "has an unknown option; expected db, user, password, sentinel-user, sentinel-password or sharded";
      } else if (const Problem problem = readDatabase(value)) {
        return problem;
      }
    }
    return nullptr;
  }

  Url url_;
};

/// Throws `std::invalid_argument` if `typed` is malformed, or if only one of the two asks for TLS.
inline Url urlOf(std::string_view typed, TlsSessionFactory tls, const ClientOptions& options = {}) {
  Url url = UrlParser::parse(typed).value();
  if (url.asksForTls && !tls) fail("the Redis URL asks for TLS; pass a redis::Tls too, from <ratekit/redis/tls.hpp>");
  if (!url.asksForTls && tls) fail("with a redis::Tls, the Redis URL must start with rediss:// or rediss+sentinel://");
  url.tls = std::move(tls);
  if (options.credentials) url.login.source = std::make_shared<CredentialSource>(options.credentials);
  if (options.sentinelCredentials) {
    if (url.primaryName.empty())
      fail("with sentinelCredentials, the Redis URL must start with redis+sentinel:// or rediss+sentinel://");
    url.sentinelLogin.source = std::make_shared<CredentialSource>(options.sentinelCredentials);
  }
  return url;
}

}  // namespace ratekit::redis::detail
