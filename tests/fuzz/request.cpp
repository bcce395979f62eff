// Addresses, forwarding headers and paths.

#include <array>

#include <ratekit/detail/front/http/clients.hpp>
#include <ratekit/detail/front/http/route.hpp>

#include "fuzz.hpp"

using namespace ratekit::http;

void fuzz(std::string_view input) {
  if (const auto address = detail::Address::parse(input)) {
    expect(detail::Address::parse(address->toString()) == address, "an address reads back");
  }
  if (const auto block = detail::Network::parse(input)) {
    expect(block.value().contains(block.value().first), "a block holds its start");
  } else {
    expectReadable(block.error());
  }

  static const detail::Clients clients{{"10.0.0.0/8", "fd00::/8"}, 64};
  const auto keyOf = [](std::string_view peer, std::string_view first, std::string_view second) {
    const std::array<HeaderView, 2> headers{{{"X-Forwarded-For", first}, {"x-forwarded-for", second}}};
    return clients.keyOf({.peer = peer, .headers = headers});
  };
  expect(keyOf("192.0.2.1", input, input) == "192.0.2.1", "a stranger's header is ignored");
  expect(keyOf("10.0.0.1", input, std::string{input} + ", 192.0.2.1, fd00::1") == "192.0.2.1",
         "a client cannot pick its key");
  const std::string key = keyOf("10.0.0.1", "", input);
  expect(detail::Address::parse(key.substr(0, key.find('/'))).has_value(), "a key is an address");

  static const detail::RouteTable routes = [] {
    detail::RouteTable table;
    table.add("", "/a/*/b");
    return table;
  }();
  detail::RouteTable::Matches matches;
  const std::string path = detail::percentDecoded(detail::pathOfTarget(input));
  const std::string normal = detail::normalPath(path);
  expect(detail::normalPath(normal) == normal, "a normal path stays as it is");
  expect(route.matches({.path = path}) || !route.matches({.path = normal}), "no spelling escapes a rule");
  std::string encoded = "/a/x";
  detail::appendPercentEncoded(encoded, input, "/");
  encoded += "/b";
  expect(routes.find({.path = detail::percentDecoded(encoded), .encodedPath = encoded}, matches).size() == 1,
         "* is any one segment");
}
