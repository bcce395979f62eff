#include "support/curl.hpp"
#include "support/http.hpp"

#if defined(RATEKIT_NGINX) && defined(RATEKIT_WRK)
#include "support/nginx.hpp"

TEST_CASE("the example server gets through a day's work behind nginx", "[threads]") {
  const Scratch scratch;
  const auto write = [&](const std::string& rest) {
    return scratch.write("rules.toml",
                         "trusted-proxies = ['127.0.0.1']\n"
                         "[[rule]]\nname = 'site'\npolicy = '1000000/day'\n"
                         "[[rule]]\nname = 'api'\npath = '/api/*'\nkey = 'header:X-API-Key'\n" +
                             rest);
  };
  const int port = freePort();
  const int adminPort = freePort();
  const Child server{{RATEKIT_API_SERVER, "--config", write("policy = 'unlimited'"), "--port", std::to_string(port),
                      "--metrics-port", std::to_string(adminPort)},
                     scratch / "log"};
  const auto logSays = [&](const std::string& words) {
    return eventually([&] { return scratch.read("log").find(words) != std::string::npos; });
  };
  REQUIRE(logSays("metrics on"));
  const Nginx nginx{port};
  const auto call = [&](const std::string& key) { return curl(nginx.port, "/api/x", "-H 'X-API-Key: " + key + "'"); };
  const auto count = [&](const char* rule, const char* outcome) {
    return requestsOf(curl(adminPort, "/metrics").body(), rule, outcome);
  };
  const auto reload = [&](const std::string& rest) {
    const std::string before = scratch.read("log");
    write(rest);
    server.signal(SIGHUP);
    REQUIRE(eventually([&] { return scratch.read("log") != before; }));
  };

  // It starts from a file, answers any path, and tells clients apart behind the proxy.
  CHECK(curl(nginx.port, "/any/path?x=1", "-X DELETE").body() == "hello\n");
  const auto remainingFrom = [&](const std::string& address) {
    return curl(nginx.port, "/", "-H 'X-Forwarded-For: 192.0.2.1' --interface " + address)
        .header("X-RateLimit-Remaining");
  };
  CHECK(remainingFrom("127.0.0.2") == "999999");
  CHECK(remainingFrom("127.0.0.3") == "999999");

  // A rule is tried in shadow, and seen in the metrics.
  reload("policy = 'sliding-log 3/day'\nshadow = true");
  for (int i = 0; i < 5; ++i) CHECK(call("alice").status() == 200);
  CHECK(count("api", "admitted") == 3);
  CHECK(count("api", "shadow_refused") == 2);
  checkWithPromtool(curl(adminPort, "/metrics").body());

  // It is enforced under load. No request fails, and none that was counted in shadow is forgotten.
  const Child load{{RATEKIT_WRK, "-t1", "-c4", "-d60s", "--timeout", "20s", "-H", "X-API-Key: load",
                    "http://127.0.0.1:" + std::to_string(nginx.port) + "/api/x"},
                   scratch / "load"};
  REQUIRE(eventually([&] { return count("api", "shadow_refused") > 100; }));
  reload("policy = 'sliding-log 3/day'");
  REQUIRE(eventually([&] { return count("api", "refused") > 100; }));
  load.signal(SIGINT);
  REQUIRE(eventually([&] { return scratch.read("load").find("Requests/sec") != std::string::npos; }));
  CHECK_THAT(scratch.read("load"), !mentions("Socket errors"));
  CHECK_THAT(nginx.scratch.read("log"), !mentions("[error]"));
  CHECK(count("api", "admitted") == 6);
  CHECK(eventually([&] { return count("site", "admitted") == 3 + 6 + count("api", "shadow_refused"); }));
  CHECK(call("alice").status() == 429);

  // A bad edit changes nothing.
  reload("policy = 'sliding-log 300/fortnight'");
  CHECK(logSays("rules.toml, line 9: "));
  CHECK(logSays("the old rules stay in force"));
  CHECK(call("alice").status() == 429);

  // Support looks up one client, by its request or its key, and resets it.
  CHECK_THAT(curl(adminPort, "/client?path=/api/x", "-H 'X-API-Key: alice'").body(), mentions("api: 0 available"));
  CHECK_THAT(curl(adminPort, "/client/reset", "-d 'rule=api&api-key=alice'").body(), mentions("api: 3 available"));
  CHECK(call("alice").status() == 200);
  CHECK(call("load").status() == 429);
  CHECK(curl(adminPort, "/client/block", "-d 'rule=api&api-key=alice&for=2h'").status() == 200);
  CHECK(call("alice").status() == 429);
  CHECK(curl(adminPort, "/client?rule=apo&api-key=alice").status() == 400);
  CHECK_THAT(curl(nginx.port, "/metrics").body(), !mentions("ratekit"));
}
#endif
