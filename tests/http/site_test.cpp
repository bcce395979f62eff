// A rules file as a real site writes it, behind a real nginx.

#include "support/curl.hpp"
#include "support/http.hpp"
#include "support/redis_server.hpp"

#ifdef RATEKIT_NGINX
#include "support/nginx.hpp"

namespace site_test {

constexpr const char* rules = R"(
trusted-proxies = ["127.0.0.1"]

[[rule]]
name = "office"
group = "site"
when = { X-Office = "hq" }
policy = "unlimited"

[[rule]]
name = "search"
group = "site"
path = "/search"
policy = "sliding-log 4/h"

[[rule]]
name = "login"
group = "site"
method = ["POST", "PUT"]
path = "/login"
policy = "sliding-log 3/h"
ban = { after = 3, within = "1h", for = "1day" }

[[rule]]
name = "pages"
group = "site"
except = ["/health"]
key = ["ip", "endpoint"]
policy = "sliding-log 2/h"

[[rule]]
name = "quota"
except = ["/health"]
policy = "calendar 1000/month"
)";

TEST_CASE("a site's rules hold behind nginx, and support lifts a ban without touching the quota") {
  const Scratch scratch;
  const int port = freePort();
  const int adminPort = freePort();
  std::vector<std::string> command{RATEKIT_API_SERVER,   "--config",       scratch.write("rules.toml", rules), "--port",
                                   std::to_string(port), "--metrics-port", std::to_string(adminPort)};
  std::optional<RedisServer> store;
  if (GENERATE(false, true)) {
    command.insert(command.end(), {"--redis", store.emplace().url(), "--on-failure", "closed", "--timeout", "20s"});
  }
  CAPTURE(store.has_value());
  const Child server{command, scratch / "log"};
  REQUIRE(eventually([&] { return scratch.read("log").find('\n') != std::string::npos; }));
  REQUIRE_THAT(scratch.read("log"), mentions("listening on"));
  // nginx overwrites the office's header, so that nobody else can send it.
  const Nginx nginx{port, R"(set $office ""; if ($remote_addr = 127.0.0.9) { set $office hq; })"
                          " proxy_set_header X-Office $office;"};

  const auto servedOf = [&](int tries, const std::string& from, const std::string& path,
                            const std::string& options = "") {
    const std::string all = "--interface " + from + ' ' + options;
    int served = 0;
    while (tries-- > 0) {
      const int status = curl(nginx.port, path, all).status();
      if (status != 429) CHECK(status == 200);
      served += status == 200 ? 1 : 0;
    }
    return served;
  };

  // /health is free, in its plain spelling.
  CHECK(servedOf(5, "127.0.0.2", "/health") == 5);
  CHECK(curl(nginx.port, "/health").header("X-RateLimit-Limit").empty());
  CHECK(servedOf(3, "127.0.0.2", "/HEALTH") == 2);

  // /search has its own limit, and every other path a count for each address and endpoint.
  CHECK(servedOf(5, "127.0.0.2", "/search?q=x") == 4);
  CHECK(servedOf(3, "127.0.0.2", "/a") == 2);
  CHECK(servedOf(3, "127.0.0.2", "/b") == 2);
  CHECK(servedOf(3, "127.0.0.3", "/a") == 2);

  // The office is exempt from those.
  CHECK(servedOf(5, "127.0.0.9", "/search") == 5);
  CHECK(servedOf(3, "127.0.0.9", "/a") == 3);
  CHECK(servedOf(1, "127.0.0.3", "/a", "-H 'X-Office: hq'") == 0);

  // A password guesser is refused three times, and then banned for a day.
  const auto waitOfGuess = [&] {
    return std::chrono::seconds{
        std::stoll(curl(nginx.port, "/login", "--interface 127.0.0.6 -d password=x").header("Retry-After"))};
  };
  const auto bans = [&] { return seriesOf(curl(adminPort, "/metrics").body(), R"(ratekit_bans_total{rule="login"})"); };
  const auto guesser = [&] { return curl(adminPort, "/client?method=POST&path=/login&address=127.0.0.6").body(); };
  CHECK(servedOf(2, "127.0.0.6", "/a") == 2);
  CHECK(servedOf(5, "127.0.0.6", "/login", "-d password=x") == 3);
  CHECK(bans() == 0);
  CHECK(servedOf(1, "127.0.0.6", "/login", "-d password=x") == 0);
  CHECK(bans() == 1);
  CHECK(waitOfGuess() > 23h);
  CHECK(servedOf(1, "127.0.0.3", "/login", "-d password=y") == 1);
  CHECK_THAT(guesser(), mentions("login: 0 available, blocked; used 3 of 3;"));
  CHECK_THAT(guesser(), mentions("quota: 995 available; used 5 of 1000;"));

  // Support finds it in the list, and unblocks it by what the list says, or on all its rules.
  const std::string listed = curl(adminPort, "/most-refused?rule=login").body();
  REQUIRE(listed == "rule=login&key=127.0.0.6 refused 4, last from 127.0.0.6\n");
  const std::string client = store ? listed.substr(0, listed.find(' ')) : "method=POST&path=/login&address=127.0.0.6";
  CHECK(curl(adminPort, "/client/unblock", "-d '" + client + "'").status() == 200);
  CHECK_THAT(guesser(), mentions("login: 0 available; used 3 of 3;"));
  CHECK_THAT(guesser(), mentions("quota: 995 available; used 5 of 1000;"));
  CHECK(waitOfGuess() <= 1h);
  CHECK(bans() == 1);
}

}  // namespace site_test
#endif
