#include <ratekit/http/config.hpp>

#include "support/catch.hpp"

namespace {

std::string timesOver(std::size_t times, const std::string& text) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

}  // namespace

TEST_CASE("keys too deep for the stack are refused, however they are written") {
  const std::string deep = timesOver(400'000, "a.") + "a";
  const auto nested = [](const std::string& key) {
    return "x = [\n" + timesOver(100, "{" + key + " = [\n") + timesOver(100, "]}\n") + "]";
  };
  const std::vector<std::string> files{
      "x = {s = '''\n#''', " + deep + " = 1}",
      "x = {s = \"\"\"\n#\"\"\", " + deep + " = 1}",
      nested(timesOver(2900, "a.") + "a"),
      nested(timesOver(1000, "a . ") + "a"),
      nested(timesOver(1000, "a.'='.") + "a"),
      nested(timesOver(1000, R"(a.",{#".)") + "a"),
      nested(timesOver(1000, R"("\"".)") + R"(",")"),
      "[" + deep + "]",
      "\xEF\xBB\xBF \t[[" + deep + "]]",
      "['#='." + deep + "]",
  };
  for (const std::string& file : files) {
    CAPTURE(file.substr(0, 40));
    CHECK_COMPLAINS("the keys up to here have over 3000 dots", http::Config::parse(file));
  }
}

TEST_CASE("the deepest keys that are let through fit the stack") {
  const std::string file = "[" + timesOver(3000, "a.") + "a]\nx = [\n" + timesOver(127, "{a.a.a.a.a.a.a.a.a = [\n") +
                           timesOver(127, "]}\n") + "]";
  CHECK_COMPLAINS("unknown field \"a\"", http::Config::parse(file));
}

TEST_CASE("dots in lists, texts and comments are no keys") {
  const std::string addresses = timesOver(5000, "'192.0.2.1', ");
  CHECK(http::Config::parse("# " + std::string(400'000, '.') + "\n[[rule]]\npolicy = '1/s'\nplans.pro = '2/s'\n" +
                                "exempt = [" + addresses + "]",
                            [](const http::Request& /*request*/) { return std::string{}; })
            .rules.size() == 1);

  std::string inlineRules = "rule = [\n";
  for (int i = 0; i < 400; ++i) {
    inlineRules +=
        "{exempt = [" + timesOver(4, "'192.0.2.1', ") + "], policy = '1/s', name = 'r" + std::to_string(i) + "'},\n";
  }
  CHECK(http::Config::parse(inlineRules + "]").rules.size() == 400);
}
