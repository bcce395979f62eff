// The shipped configurations, in real proxies before a real application. Only their ports are changed.

#include <cstdlib>
#include <optional>

#include "gate.hpp"

#ifndef RATEKIT_TRAEFIK
#define RATEKIT_TRAEFIK ""
#endif
#ifndef RATEKIT_CADDY
#define RATEKIT_CADDY ""
#endif

namespace gate_test {

std::string replaced(std::string text, const std::string& part, const std::string& with) {
  REQUIRE_THAT(text, mentions(part));
  return text.replace(text.find(part), part.size(), with);
}

struct Application {
  Application() { awaitPort(port, scratch); }
  [[nodiscard]] std::size_t served(const std::string& request = "") const {
    return occurrences(scratch.read("log"), "served " + request);
  }

  Scratch scratch;
  int port = freePort();
  Child process{{"python3", RATEKIT_TEST_DATA "/../gate/application.py", std::to_string(port)}, scratch / "log"};
};

/// A proxy's folder and process, and the application behind it.
struct Site {
  [[nodiscard]] std::string shipped(const std::string& name, const Gate& gate) const {
    std::ostringstream text;
    text << std::ifstream{RATEKIT_TEST_DATA "/../../tools/gate/config/" + name}.rdbuf();
    return replaced(replaced(replaced(text.str(), ":8000", ':' + std::to_string(port)), "127.0.0.1:8080",
                             "127.0.0.1:" + std::to_string(gate.port)),
                    "127.0.0.1:3000", "127.0.0.1:" + std::to_string(application.port));
  }

  /// The proxy gets no environment but a home in the folder, so it reads and writes nothing of the user's.
  void start(Words command) {
    command.insert(command.begin(), {"env", "-i", "HOME=" + scratch / ""});
    proxy.emplace(command, scratch / "log");
    awaitPort(port, scratch);
  }

  void startNginx(const std::string& configuration) {
    std::string text = "daemon off; master_process off; pid pid; error_log stderr; events {} http { ";
    for (const std::string use : {"client_body", "proxy", "fastcgi", "uwsgi", "scgi"})
      text += use + "_temp_path temp; ";
    text += "log_format status '$status'; access_log statuses status;\n" + configuration + '}';
    start({RATEKIT_NGINX, "-p", scratch / "", "-c", scratch.write("config", text)});
  }

  Application application;
  Scratch scratch;
  int port = freePort();
  std::optional<Child> proxy;
};

/// Empty, with a message that ctest takes for a skip, if neither the environment nor the build names the program.
std::string findProxy(const std::string& variable, const std::string& atBuild) {
  const char* named = std::getenv(variable.c_str());
  std::string path = named != nullptr ? named : atBuild;
  if (path.empty()) WARN("skipped: set " + variable + " to the program's path");
  return path;
}

/// 127.0.0.1 is the address of the proxy and of the client, so the rules do not trust it. They exempt a made-up one.
std::string siteRules() {
  return rule("sliding-log 3/h", "method = 'POST'\npath = '/login'\nhost = 'shop.test'\nexempt = ['192.0.2.1']") +
         "[[rule]]\nname = 'api'\npath = '/api/*'\nkey = 'header:X-API-Key'\npolicy = '1/h'\n";
}

/// What must hold behind every proxy. It ends the gate.
void checkSite(const Site& site, Gate& gate, int statusWithoutGate) {
  INFO(site.scratch.read("log"));
  const auto logIn = [&site](const std::string& options = "", const std::string& path = "/login") {
    return curl(site.port, path, "-H 'Host: shop.test' -H 'Expect:' -d user=ada " + options);
  };
  CHECK(logIn().body() == "served POST /login 8\n");
  CHECK(logIn("", "/login?next=/a").body() == "served POST /login?next=/a 8\n");
  CHECK(logIn("-d @" + site.scratch.write("upload", std::string(200'000, 'a'))).body() ==
        "served POST /login 200009\n");
  const Answer refused = logIn();
  REQUIRE(refused.status() == 429);
  CHECK(std::stoi(refused.header("Retry-After")) > 3500);
  CHECK(refused.header("X-RateLimit-Remaining") == "0");

  const Words headers{"X-Forwarded-For: 192.0.2.1",   "X-Real-Ip: 192.0.2.1",
                      "Forwarded: for=192.0.2.1",     "X-Forwarded-Uri: /free",
                      "X-Original-Uri: /free",        "X-Forwarded-Method: GET",
                      "X-Forwarded-Host: other.test", "Connection: X-Forwarded-For, X-Forwarded-Host",
                      "Transfer-Encoding: chunked"};
  for (const std::string& header : headers) {
    CAPTURE(header);
    CHECK(logIn("-H '" + header + "'").status() == 429);
  }
  CHECK(logIn("", "/x/../%6cogin").status() == 429);
  CHECK(logIn("--request-target http://shop.test/login").status() == 429);
  CHECK(site.application.served("POST") == 3);
  CHECK_THAT(gate.metrics(), mentions(counted("admitted", 3)));
  CHECK_THAT(gate.metrics(), mentions(counted("refused", headers.size() + 3)));

#ifdef __linux__
  CHECK(logIn("--interface 127.0.0.2").status() == 200);
#endif
  CHECK(curl(site.port, "/login", "-d a -H 'Host: other.test'").status() == 200);
  CHECK(curl(site.port, "/api/a", "-H 'X-API-Key: 1'").status() == 200);
  CHECK(curl(site.port, "/api/a", "-H 'X-API-Key: 1' -I").status() == 429);
  CHECK(curl(site.port, "/api/a", "-H 'X-API-Key: 2'").status() == 200);
  CHECK(curl(site.port, "/private").status() == 403);

  gate.process.signal(SIGTERM);
  CHECK(gate.process.wait() == 0);
  CHECK(curl(site.port, "/down").status() == statusWithoutGate);
  CHECK(site.application.served("GET /down") == 0);
}

TEST_CASE("the shipped configuration limits an application behind Traefik", "[traefik]") {
  const std::string traefik = findProxy("RATEKIT_TRAEFIK", RATEKIT_TRAEFIK);
  if (traefik.empty()) return;
  Gate gate{"traefik", siteRules()};
  Site site;
  site.start({traefik, "--entrypoints.web.address=127.0.0.1:" + std::to_string(site.port),
              "--providers.file.filename=" + site.scratch.write("routes.yml", site.shipped("traefik-routes.yml", gate)),
              "--global.checknewversion=false", "--global.sendanonymoususage=false"});
  REQUIRE(eventually([&site] { return curl(site.port).status() == 200; }));  // it listens before it has its routes
  checkSite(site, gate, 500);
}

TEST_CASE("the shipped configuration limits an application behind Caddy", "[caddy]") {
  const std::string caddy = findProxy("RATEKIT_CADDY", RATEKIT_CADDY);
  if (caddy.empty()) return;
  Gate gate{"caddy", siteRules()};
  Site site;
  site.start({caddy, "run", "--config", site.scratch.write("Caddyfile", site.shipped("Caddyfile", gate))});
  checkSite(site, gate, 502);
}

TEST_CASE("the shipped configuration limits an application behind nginx", "[nginx]") {
  Gate gate{"nginx", siteRules()};
  Site site;
  site.startNginx(site.shipped("nginx.conf", gate));
  checkSite(site, gate, 500);
}

TEST_CASE("nginx counts a request once through internal redirects, and keeps its own 403", "[nginx]") {
  const Gate gate{"nginx", rule("sliding-log 3/h")};
  Site site;
  site.startNginx(replaced(site.shipped("nginx.conf", gate), "location / {",
                           "location /pages { root .; try_files $uri /again; }\n"
                           "location /again { root .; try_files $uri /index; }\n"
                           "location /denied { deny all; }\nlocation / {"));
  const Answer redirected = curl(site.port, "/pages/a");
  CHECK(redirected.body() == "served GET /index 0\n");
  CHECK(redirected.header("X-RateLimit-Remaining") == "2");
  CHECK(redirected.header("Retry-After").empty());
  CHECK(curl(site.port, "/denied").status() == 403);
  CHECK(curl(site.port, "/_ratekit").status() == 404);
  CHECK(curl(site.port, "/", "-0 -H Host:").header("X-RateLimit-Remaining") == "1");
  CHECK(curl(site.port, "/pages/a").status() == 200);
  CHECK(curl(site.port, "/pages/a").status() == 429);
}

TEST_CASE("nginx takes neither its cache nor a maintenance page for the gate's answer", "[nginx]") {
  Gate gate{"nginx", rule("1/h")};
  Site site;
  site.startNginx("proxy_cache_path cache keys_zone=pages:1m;\n" +
                  replaced(site.shipped("nginx.conf", gate), "location / {",
                           "proxy_cache pages; proxy_cache_valid 200 1h; error_page 502 = /maintenance;\n"
                           "location = /maintenance { return 200; }\nlocation / {"));
  CHECK(curl(site.port).status() == 200);
  CHECK(curl(site.port).status() == 429);

  gate.process.signal(SIGTERM);
  CHECK(gate.process.wait() == 0);
  CHECK(curl(site.port, "/down").status() == 500);
  CHECK(site.application.served("GET /down") == 0);
}

TEST_CASE("nginx can fail open, but only when the gate is down", "[nginx]") {
  Redis redis;
  Gate gate{"nginx", rule("1/h"), redis.flags()};
  Site site;
  site.startNginx(replaced(site.shipped("nginx.conf", gate), "return 500;", "return 204;"));
  CHECK(curl(site.port).status() == 200);
  const std::string line(8000, 'a');
  CHECK(curl(site.port, '/' + line, "-H 'A: " + line + "' -H 'B: " + line + "' -H 'C: " + line + "'").status() == 429);
  CHECK(curl(site.port, "/", "-H 'A: \x01'").status() == 500);  // the gate cannot read that question

  redis.process.signal(SIGKILL);
  redis.process.wait();
  const Answer storeDown = curl(site.port);
  CHECK(storeDown.status() == 503);
  CHECK(storeDown.header("Retry-After") == "1");

  gate.process.signal(SIGTERM);
  CHECK(gate.process.wait() == 0);
  CHECK(curl(site.port, "/", "-d a").body() == "served POST / 1\n");
}

TEST_CASE("two gates on one Redis, behind nginx, admit exactly the limit under wrk and reloads", "[nginx]") {
  const Redis redis;
  const auto rules = [](std::size_t limit, bool hasSecondRule) {
    return rule("sliding-log " + std::to_string(limit) + "/h") +
           (hasSecondRule ? "[[rule]]\npolicy = '1000000/h'\n" : "");
  };
  const Gate first{"nginx", rules(200, false), redis.flags()};
  const Gate second{"nginx", rules(200, false), redis.flags()};
  Site site;
  site.startNginx(replaced(site.shipped("nginx.conf", first), "keepalive 64;",
                           "server 127.0.0.1:" + std::to_string(second.port) + "; keepalive 64;"));
  const auto answered = [&site](const char* status) { return occurrences(site.scratch.read("statuses"), status); };

  const Child wrk{
      {RATEKIT_WRK, "-t1", "-c16", "-d120s", "--timeout", "60s", "http://127.0.0.1:" + std::to_string(site.port)},
      site.scratch / "wrk"};
  int reloads = 0;
  for (const std::size_t limit : {200U, 400U, 600U}) {
    std::size_t refusedBefore = 0;
    // The rules keep changing while the limit is spent, and for 300 refusals after that.
    REQUIRE(eventually([&] {
      for (const Gate* gate : {&first, &second}) gate->reload(rules(limit, ++reloads % 3 == 0));
      if (answered("200") < limit) refusedBefore = answered("429");
      return answered("200") >= limit && answered("429") >= refusedBefore + 300;
    }));
    CHECK(site.application.served() == limit);
  }
  const std::string statuses = site.scratch.read("statuses");
  CHECK(occurrences(statuses, "200") == 600);
  CHECK(occurrences(statuses, "200\n") + occurrences(statuses, "429\n") == occurrences(statuses, "\n"));
  for (const Gate* gate : {&first, &second}) {
    CHECK_THAT(gate->metrics(), !mentions(counted("admitted", 0)));
    CHECK_THAT(gate->log(), !mentions("old rules"));
  }
}

}  // namespace gate_test
