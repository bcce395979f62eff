// Lists of methods, exceptions, hosts, conditions and groups.

#include <algorithm>
#include <random>

#include <ratekit/detail/http/owned_request.hpp>

#include "support/http.hpp"

namespace groups_test {
namespace {

const Policy unlimited = Policy::unlimited();

/// Tells which rules apply to a request.
class Site {
 public:
  explicit Site(const std::vector<http::Rule>& rules)
      : limits_{rules, {.onRule = [this](const http::Event& event) {
                  names_.append(names_.empty() ? "" : " ") += event.rule;
                }}} {}

  /// Their names, with spaces between them.
  std::string rulesFor(const http::Request& request) {
    names_.clear();
    static_cast<void>(limits_.check(request));
    return names_;
  }

 private:
  std::string names_;
  http::Middleware limits_;
};

/// Draws rules and requests from so few words that they often meet.
class Draws {
 public:
  explicit Draws(unsigned seed) : bits_{seed} {}

  std::string oneOf(std::initializer_list<const char*> texts) { return *(texts.begin() + below(texts.size())); }

  http::Rule rule(char name) {
    http::Rule made{.name = {name}, .path = oneIn(3) ? "" : pattern(), .limiter = unlimited, .shadow = oneIn(6)};
    while (oneIn(3)) made.exceptPaths.push_back('/' + word() + (oneIn(2) ? "" : pattern()));
    made.host = oneOf({"", "", "a.test", "*.test", "*.a.test", "[::1]"});
    if (oneIn(5)) made.when["X-Client"] = oneOf({"ops", "OPS"});
    made.group = oneOf({"", "one", "one", "two"});
    return made;
  }

  std::string path() {
    std::string made = '/' + word();
    while (oneIn(2)) made.append("/") += word();
    return made;
  }

  /// As it is sent.
  std::string spellingOfPath(const std::string& plain) {
    std::string sent;
    for (const char c : plain) {
      if (!oneIn(4)) {
        sent += c;
      } else if (c == '/') {
        sent += oneOf(
            {"//", "/./", "/a/../", "/b/%2e%2E/", "/ab/a/../../", ";b/", "/b/..;/", "\\", sent.empty() ? "/" : "%2F"});
      } else {
        sent += c == 'a' ? oneOf({"A", "%61", "%41"}) : oneOf({"B", "%62", "%42"});
      }
    }
    return oneIn(3) ? sent + oneOf({"/", "/.", "/a/..", "%00", "%00/../a", "%00b", ";a"}) : sent;
  }

  std::string spellingOfHost(std::string host) {
    if (host == "[::1]") return oneOf({"[::1]", "[0:0::0001]", "[::1]:80", "::1", "[::1]."});
    for (char& c : host) c = c != '.' && oneIn(4) ? static_cast<char>(c - 'a' + 'A') : c;
    if (oneIn(20)) return "";
    if (oneIn(6)) host.insert(0, oneOf({" ", "b.test@", "b.test, ", "."}));
    return host + oneOf({"", "", ".", ":80", ".:443", ":", " ", "..", ":80:80", "%2e", "/b.test"});
  }

 private:
  std::ptrdiff_t below(std::size_t count) { return static_cast<std::ptrdiff_t>(bits_() % count); }
  bool oneIn(std::size_t odds) { return below(odds) == 0; }
  std::string word() { return oneOf({"a", "b", "ab"}); }

  std::string pattern() {
    std::string made;
    do made += oneOf({"/a", "/b", "/ab", "/a*", "/*"});
    while (oneIn(3));
    return made;
  }

  std::mt19937 bits_;
};

/// The manual's definition, for a plain path in small letters.
bool covers(std::string_view pattern, std::string_view path) {
  if (pattern.empty()) return path.empty();
  if (pattern == "*" || (pattern == "/*" && path.empty())) return true;
  if (pattern.front() == '*') return covers(pattern.substr(1), path.substr(std::min(path.find('/'), path.size())));
  return !path.empty() && pattern.front() == path.front() && covers(pattern.substr(1), path.substr(1));
}

/// Goes through the rules one by one.
std::string expectedOf(const std::vector<http::Rule>& rules, const http::Request& plain) {
  std::string names;
  std::vector<std::string> ended;
  const auto coversPath = [&](const std::string& pattern) { return pattern.empty() || covers(pattern, plain.path); };
  for (const http::Rule& rule : rules) {
    const bool isForHost = rule.host.starts_with('*') ? plain.host.ends_with(rule.host.substr(1))
                                                      : rule.host.empty() || rule.host == plain.host;
    if (!isForHost || !coversPath(rule.path)) continue;
    if (std::any_of(rule.exceptPaths.begin(), rule.exceptPaths.end(), coversPath)) continue;
    if (!rule.when.empty() && rule.when.begin()->second != plain.header("X-Client")) continue;
    if (std::find(ended.begin(), ended.end(), rule.group) != ended.end()) continue;
    if (!rule.group.empty() && !rule.shadow) ended.push_back(rule.group);
    names.append(names.empty() ? "" : " ") += rule.name;
  }
  return names;
}

}  // namespace

TEST_CASE("under no spelling of its path or host does a request escape a rule that its plain spelling meets") {
  int rulesMet = 0;
  for (unsigned seed = 0; seed < 150; ++seed) {
    Draws draws{seed};
    std::vector<http::Rule> rules;
    for (const char name : {'1', '2', '3', '4', '5', '6'}) rules.push_back(draws.rule(name));
    Site site{rules};
    for (int i = 0; i < 10; ++i) {
      const std::string path = draws.path();
      const std::string host = draws.oneOf({"a.test", "b.test", "b.a.test", "test", "[::1]"});
      const std::string client = draws.oneOf({"ops", "OPS", "other"});
      const std::vector<http::HeaderView> headers{{"X-Client", client}};
      const http::Request plain{.path = path, .headers = headers, .host = host};
      const std::string expected = expectedOf(rules, plain);
      CAPTURE(seed, path, host, expected);
      REQUIRE(site.rulesFor(plain) == expected);
      for (int j = 0; j < 8; ++j) {
        const std::string sentPath = draws.spellingOfPath(path);
        const std::string sentHost = draws.spellingOfHost(host);
        const std::string met = site.rulesFor(
            {.path = detail::percentDecoded(sentPath), .headers = headers, .encodedPath = sentPath, .host = sentHost});
        for (const char name : expected) {
          if (name == ' ') continue;
          if (met.find(name) == std::string::npos) FAIL(sentHost << ' ' << sentPath << " escapes the rule " << name);
          ++rulesMet;
        }
      }
    }
  }
  CHECK(rulesMet > 10'000);
}

TEST_CASE("a rule may list several methods") {
  Site site{{{.name = "write", .method = " post, PUT\r\n", .limiter = unlimited},
             {.name = "read", .method = "OPTIONS,GET", .limiter = unlimited}}};
  for (const char* method : {"POST", "put"}) CHECK(site.rulesFor({.method = method}) == "write");
  for (const char* method : {"GET", "HEAD", "OPTIONS"}) CHECK(site.rulesFor({.method = method}) == "read");
  for (const char* method : {"DELETE", "PU", "", "post PUT"}) CHECK(site.rulesFor({.method = method}).empty());
}

TEST_CASE("only a plain path in the pattern's own letter case is excepted") {
  Site site{{{.limiter = unlimited, .exceptPaths = {" /health\r\n", "/static/*", "/Docs*", "/a%20b/*/c"}}}};
  for (const char* path : {"/health", "/health/", "/static", "/static/A/.b", "/static/5%", "/Docs.pdf", "/a b/x/c"}) {
    CAPTURE(path);
    CHECK(site.rulesFor({.path = path}).empty());
  }
  for (const char* path : {"/", "/healthy", "/health/x", "/HEALTH", "/docs", "/a b/c", "/./health", "/static/../x",
                           "/static/..;/api/x", "/static/a;b", "/static/..\\x", "/static/%2e%2e/x"}) {
    CAPTURE(path);
    CHECK(site.rulesFor({.path = path}) == "default");
  }
  CHECK(site.rulesFor({.path = std::string_view{"/static/a\0", 10}}) == "default");
  CHECK(site.rulesFor({.path = "/static/a/b", .encodedPath = "/static/a%2Fb"}) == "default");
}

TEST_CASE("a host matches whatever its port, letter case or final dot") {
  Site site{{{.name = "apex", .limiter = unlimited, .host = " Example.COM.\r\n"},
             {.name = "under", .limiter = unlimited, .host = "*.example.com"},
             {.name = "v6", .limiter = unlimited, .host = "[2001:db8::1]"},
             {.name = "any", .limiter = unlimited, .host = "*"}}};
  CHECK(site.rulesFor({.host = "EXAMPLE.com.:8443"}) == "apex any");
  CHECK(site.rulesFor({.host = "a.b.example.com"}) == "under any");
  CHECK(site.rulesFor({.host = "[2001:DB8:0::1]:80"}) == "v6 any");
  for (const char* other : {"badexample.com", "example.com.evil", "com"})
    CHECK(site.rulesFor({.host = other}) == "any");
  const std::vector<http::HeaderView> headers{{"host", "a.example.com"}};
  CHECK(site.rulesFor({.headers = headers}) == "under any");
  CHECK(site.rulesFor({.headers = headers, .host = "example.com"}) == "apex any");
}

TEST_CASE("a request without a readable host gets every rule that names one, and ends no search by it") {
  Site site{{{.name = "a", .limiter = unlimited, .host = "a.test", .group = "site"},
             {.name = "b", .path = "/b", .limiter = unlimited, .host = "*.test", .group = "site"},
             {.name = "rest", .limiter = unlimited, .group = "site"},
             {.name = "never", .limiter = unlimited, .group = "site"}}};
  CHECK(site.rulesFor({.path = "/b", .host = "a.test"}) == "a");
  CHECK(site.rulesFor({}) == "a rest");
  for (const std::string& host : {std::string{}, std::string{"x@a.test"}, std::string(100'000, 'a') + ".test"})
    CHECK(site.rulesFor({.path = "/b", .host = host}) == "a b rest");
}

TEST_CASE("the first header of each name must have exactly the value") {
  Site site{{{.name = "both", .limiter = unlimited, .when = {{"X-Client", "ops"}, {" X-Zone ", " eu west\r\n"}}},
             {.name = "loud", .limiter = unlimited, .when = {{"X-Client", "OPS"}}}}};
  const auto rulesFor = [&](const std::vector<http::HeaderView>& headers) {
    return site.rulesFor({.headers = headers});
  };
  CHECK(rulesFor({{"x-zone", "eu west"}, {"x-client", " ops "}, {"X-Client", "OPS"}}) == "both");
  CHECK(rulesFor({{"X-Client", "OPS"}, {"X-Zone", "eu west"}}) == "loud");
  CHECK(rulesFor({{"X-Client", "ops"}}).empty());
  CHECK(rulesFor({{"X-Client", "ops, x"}, {"X-Zone", "eu west"}}).empty());
  CHECK(rulesFor({{"X-Client", ""}, {"X-Client", "OPS"}}).empty());
}

TEST_CASE("of a group's rules only the first that matches applies, if the path is plain") {
  Site site{{{.name = "search", .method = "GET", .path = "/search", .limiter = unlimited, .group = "api"},
             {.name = "all", .limiter = unlimited},
             {.name = "most", .limiter = unlimited, .exceptPaths = {"/export"}, .group = " API\n"},
             {.name = "other", .limiter = unlimited, .group = "other"},
             {.name = "last", .limiter = unlimited, .group = "api"}}};
  CHECK(site.rulesFor({.path = "/search"}) == "search all other");
  CHECK(site.rulesFor({.method = "POST", .path = "/search"}) == "all most other");
  CHECK(site.rulesFor({.path = "/SEARCH"}) == "search all most other");
  CHECK(site.rulesFor({.path = "/x/../search"}) == "search all most other last");
  CHECK(site.rulesFor({.path = "/export"}) == "all other last");
  CHECK(site.rulesFor({.path = "/EXPORT"}) == "all most other last");
}

TEST_CASE("a rule that exempts the client ends its group's search, and a shadow rule does not") {
  Site site{{{.name = "trial", .limiter = unlimited, .shadow = true, .group = "api"},
             {.name = "search",
              .path = "/search",
              .limiter = unlimited,
              .exempt = [](const http::Request& request) { return request.query == "free"; },
              .exemptAddresses = {"10.0.0.0/8"},
              .group = "api"},
             {.name = "late", .limiter = unlimited, .shadow = true, .group = "api"},
             {.name = "rest", .limiter = unlimited, .group = "api"}}};
  CHECK(site.rulesFor({.path = "/search"}) == "trial search");
  CHECK(site.rulesFor({.path = "/search", .peer = "10.0.0.1"}) == "trial");
  CHECK(site.rulesFor({.path = "/search", .query = "free"}) == "trial");
  CHECK(site.rulesFor({.path = "/Search", .peer = "10.0.0.1"}) == "trial late rest");
}

TEST_CASE("a group keeps its counts and plans across a reload, and a bad reload changes nothing") {
  const auto plan = [](const http::Request& request) {
    return request.host == "pro.test" ? std::optional{Policy::parse("5/h")} : std::nullopt;
  };
  std::vector<http::Rule> rules{{.name = "search", .path = "/search", .limiter = Policy::parse("3/h"), .group = "api"},
                                {.name = "rest",
                                 .limiter = Policy::parse("2/h"),
                                 .key = http::byAll({http::byAddress(), http::byEndpoint()}),
                                 .plan = plan,
                                 .exceptPaths = {"/health"},
                                 .group = "api"}};
  const http::Middleware limits{rules, {.clock = ManualClock{}}};
  CHECK(admittedOf(limits, {.path = "/search", .peer = "192.0.2.1"}, 9) == 3);
  CHECK(admittedOf(limits, {.path = "/health", .peer = "192.0.2.1"}, 9) == 9);
  CHECK(admittedOf(limits, {.path = "/a", .peer = "192.0.2.1"}, 9) == 2);
  CHECK(admittedOf(limits, {.path = "/b", .peer = "192.0.2.1"}, 9) == 2);
  CHECK(admittedOf(limits, {.path = "/a", .peer = "192.0.2.2", .host = "pro.test"}, 9) == 5);
  const std::vector<http::LimitStatus> statuses = limits.client({.path = "/a", .peer = "192.0.2.1"}).peek();
  REQUIRE(statuses.size() == 1);
  CHECK(statuses[0].key == "192.0.2.1|get /a");
  CHECK_FALSE(statuses[0].shared);

  rules[1].exceptPaths = {"/b"};
  rules[0].host = "a b";
  CHECK_COMPLAINS("the host", limits.reload(rules));
  CHECK_FALSE(limits.check({.path = "/b", .peer = "192.0.2.1"}));

  rules[0].host = "search.test";
  limits.reload(rules);
  rules.clear();
  CHECK(admittedOf(limits, {.path = "/a", .peer = "192.0.2.1"}, 9) == 0);
  CHECK(admittedOf(limits, {.path = "/b", .peer = "192.0.2.1"}, 9) == 9);
  CHECK(admittedOf(limits, {.path = "/health", .peer = "192.0.2.1"}, 9) == 2);
  CHECK(admittedOf(limits, {.path = "/search", .peer = "192.0.2.1", .host = "search.test"}, 9) == 0);
  CHECK(admittedOf(limits, {.path = "/search", .peer = "192.0.2.1", .host = "other.test"}, 9) == 2);
}

TEST_CASE("a copy of a request keeps its host") {
  std::string host = "a.test";
  const http::detail::OwnedRequest copy{{.host = host}};
  host[0] = 'b';
  CHECK(copy.get().host == "a.test");
}

TEST_CASE("a bad method, exception, host, condition or group is refused with the cause") {
  const auto complaintAbout = [](const http::Rule& rule) {
    return complaintOf([&] { static_cast<void>(http::Middleware{rule}); });
  };
  CHECK_THAT(complaintAbout({.method = "GET, P0ST", .limiter = unlimited}), mentions("P0ST\" is not one word"));
  for (const char* methods : {"GET, ", "GET, *", ", GET"})
    CHECK_THAT(complaintAbout({.method = methods, .limiter = unlimited}), mentions("an empty one or *"));
  CHECK_THAT(complaintAbout({.limiter = unlimited, .exceptPaths = {"health"}}), mentions("the path \"health\""));
  for (const char* all : {"", "*", "/*"})
    CHECK_THAT(complaintAbout({.limiter = unlimited, .exceptPaths = {all}}),
               mentions("would leave the rule no request"));
  for (const char* path : {"/a/../b", "/a;b", "/a%2Fb", "/a%00"})
    CHECK_THAT(complaintAbout({.limiter = unlimited, .exceptPaths = {path}}), mentions("has a dot segment"));
  for (const char* host : {"a.test:80", "https://a.test", "a.*.test", "*a.test", "*.", "a.test, b.test", "[::1]:80",
                           "*.[::1]", "\xC3\xBC.test"})
    CHECK_THAT(complaintAbout({.limiter = unlimited, .host = host}), mentions("is not one such as example.com"));
  CHECK_THAT(complaintAbout({.limiter = unlimited, .when = {{"X Client", "a"}}}), mentions("the header name"));
  for (const char* value : {"", " ", "a\r\nb"})
    CHECK_THAT(complaintAbout({.limiter = unlimited, .when = {{"X-Client", value}}}),
               mentions("the value for the header \"X-Client\""));
  CHECK_THAT(complaintAbout({.limiter = unlimited, .when = {{"X-Client", "a"}, {"x-client", "b"}}}), mentions("twice"));
  CHECK_THAT(complaintAbout({.limiter = unlimited, .group = "a\nb"}), mentions("the group \"a\\x0Ab\""));
}

}  // namespace groups_test
