#include "support/catch.hpp"
#include "support/curl.hpp"
#include "support/redis_server.hpp"

namespace {

struct ApiServer {
  explicit ApiServer(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(),
                     {RATEKIT_API_SERVER, "--port", std::to_string(port), "--policy", "sliding-log 2/h"});
    process.emplace(arguments, scratch / "log");
    REQUIRE(eventually([this] { return Socket{}.connectTo(port); }));
  }

  [[nodiscard]] int status(const std::string& header = "Accept: */*") const {
    return curl(port, "/", "-H '" + header + "'").status();
  }

  Scratch scratch;
  int port = freePort();
  std::optional<Child> process;
};

}  // namespace

TEST_CASE("the example server believes only the proxies it is told to") {
  const bool trusts = GENERATE(false, true);
  const ApiServer server{{"--trust", trusts ? "127.0.0.0/8" : "10.0.0.0/8"}};
  CHECK(server.status() == 200);
  CHECK(server.status() == 200);
  CHECK(server.status() == 429);
  CHECK(server.status("X-Forwarded-For: 203.0.113.7") == (trusts ? 200 : 429));
}

TEST_CASE("example servers share a limit through Redis, and each fails its own way") {
  RedisServer store;
  const auto failing = [&](const char* mode) {
    return std::vector<std::string>{"--key",        "header:X-Key", "--redis",   store.url(),
                                    "--on-failure", mode,           "--timeout", "20 s"};
  };
  const ApiServer open{failing("open")};
  const ApiServer closed{failing("CLOSED")};
  const ApiServer local{failing("local")};
  CHECK(open.status("X-Key: s3cret") == 200);
  CHECK(closed.status("X-Key: s3cret") == 200);
  CHECK(local.status("X-Key: s3cret") == 429);
  CHECK_THAT(store({"KEYS", "*"}).items.at(0).text, !mentions("s3cret"));

  store.kill();
  const Answer passed = curl(open.port);
  CHECK(passed.status() == 200);
  CHECK(passed.header("X-RateLimit-Limit").empty());
  CHECK_THAT(open.scratch.read("log"), mentions("Connection refused"));
  const Answer shut = curl(closed.port);
  CHECK(shut.status() == 503);
  CHECK(shut.header("Retry-After") == "1");
  CHECK(shut.header("X-RateLimit-Limit").empty());
  CHECK(local.status() == 200);
  CHECK(local.status() == 200);
  CHECK(local.status() == 429);
}

TEST_CASE("the example server says why it cannot start") {
  const ApiServer running{{}};
  const auto [arguments, cause] = GENERATE(table<std::string, std::string>({
      {"--policy 5/M", "minute or month"},
      {"--policy 5/s --key cookie", "expected ip, bearer, endpoint, host, shared, header:NAME"},
      {"--policy 5/s --key header:", "header name"},
      {"--policy 5/s --trust 10.0.0.0/40", "no address or block"},
      {"--policy 5/s --redis redis://127.0.0.1:1", "--on-failure"},
      {"--policy 5/s --redis redis://127.0.0.1:1 --on-failure open --timeout 100", "unit of time"},
      {"--policy 5/s", "in use"},
      {"--config no-such.toml", "no-such.toml: cannot be read"},
      {"--config /dev/null", "has no [[rule]]"},
      {"--config /dev/null --trust 10.0.0.0/8", "--trust requires --policy"},
  }));
  const Finished run = shell(RATEKIT_API_SERVER " --port " + std::to_string(running.port) + ' ' + arguments + " 2>&1");
  CHECK(run.status > 0);
  CHECK_THAT(run.output, mentions(cause));
}
