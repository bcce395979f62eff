#include <ratekit/detail/http/config/config_reader.hpp>

#include "fuzz.hpp"

using namespace ratekit::http;

void fuzz(std::string_view input) {
  const auto file = detail::parseRulesFile(input, "", [](const Request& /*request*/) { return std::string{}; });
  if (!file) return expect(file.error().starts_with("ratekit: "), "an error says where it is from");
  // This throws, and so fails, if the reader let through a value that a middleware refuses without naming its line.
  detail::RouteTable routes;
  for (const Rule& rule : file.value().rules) routes.add(rule);
}
