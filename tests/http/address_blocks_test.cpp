#include "support/http.hpp"

TEST_CASE("an IPv6 block covers no IPv4 address, unless it lies within ::ffff:0:0/96") {
  const auto [block, peer, isCovered] = GENERATE(table<std::string, std::string, bool>({
      {"::1/10", "203.0.113.7", false},
      {"::1/10", "::ffff:203.0.113.7", false},
      {"::1/10", "::1", true},
      {"::/0", "203.0.113.7", false},
      {"::/0", "2001:db8::1", true},
      {"::ffff:0:0/95", "203.0.113.7", false},
      {"::ffff:0:0/96", "203.0.113.7", true},
      {"::ffff:203.0.113.0/120", "203.0.113.7", true},
      {"::ffff:203.0.113.0/120", "203.0.114.7", false},
      {"0.0.0.0/0", "::ffff:203.0.113.7", true},
      {"0.0.0.0/0", "2001:db8::1", false},
  }));
  CAPTURE(block, peer);
  const Policy five = Policy::tokenBucket(5);

  const http::Middleware exempting{{.limiter = five, .exemptAddresses = {block}}};
  CHECK(admittedOf(exempting, {.peer = peer}, 20) == (isCovered ? 20 : 5));

  // Only a trusted proxy can speak for another client, who has five more.
  const http::Middleware trusting{{.limiter = five}, {.trustedProxies = {block}}};
  REQUIRE(admittedOf(trusting, {.peer = peer}, 5) == 5);
  const std::vector<http::HeaderView> headers{{"X-Forwarded-For", "192.0.2.1"}};
  CHECK(admittedOf(trusting, {.peer = peer, .headers = headers}, 20) == (isCovered ? 5 : 0));
}
