#include <ratekit/detail/redis/client/url.hpp>

#include "fuzz.hpp"

using ratekit::redis::detail::UrlParser;

void fuzz(std::string_view input) {
  if (const auto url = UrlParser::parse(input)) {
    expect(!url.value().endpoints.empty(), "a URL names a server");
    for (const auto& [host, port] : url.value().endpoints) {
      expect(!host.empty(), "a server has a host");
      expect(port >= 0 && port <= 65'535, "a port fits 16 bits");
      expect(host.find('\0') == std::string::npos, "a host is not cut short as a C string");
    }
  } else {
    expectReadable(url.error());
  }

  const auto secure = UrlParser::parse("rediss://" + std::string{input});
  expect(!secure || secure.value().asksForTls, "nothing in a URL turns TLS off");

  std::string withPassword = "redis://:";
  ratekit::detail::appendPercentEncoded(withPassword, input.substr(0, 1000), "@?");
  const auto url = UrlParser::parse(withPassword + "@host");
  expect(url && url.value().login.password == input.substr(0, 1000), "any password can be written");
}
