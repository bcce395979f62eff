#include <dlfcn.h>
#include <netdb.h>

#include <future>

#include "support/catch.hpp"
#include "support/redis_calls.hpp"

// glibc frees a list of addresses entry by entry, so two of its lists can be joined.
#ifdef __GLIBC__

/// Stands in for the system's resolver, to add two names that lead to loopback.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the system's names are reserved
extern "C" int getaddrinfo(const char* name, const char* service, const addrinfo* hints, addrinfo** found) {
  const auto real = reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"));
  const std::string_view host = name != nullptr ? name : "";
  if (host == "slow.test") {
    std::this_thread::sleep_for(1100ms);
    return real("127.0.0.1", service, hints, found);
  }
  if (host != "two.test") return real(name, service, hints, found);
  if (const int error = real("127.0.0.2", service, hints, found)) return error;
  return real("127.0.0.1", service, hints, &(*found)->ai_next);
}

TEST_CASE("a name lookup that outlasts the timeout serves later calls") {
  const RedisServer server{"requirepass x"};
  redis::Client client{"redis://:x@slow.test:" + server.port()};
  const redis::Reply first = askFor(client, "", {"PING"}, 50ms);
  CHECK_THAT(first.text, mentions("timed out while connecting"));
  CHECK_FALSE(first.mayHaveRun);
  CHECK(eventually([&] { return askFor(client, "", {"PING"}, 50ms).text == "PONG"; }, 5s));
}

TEST_CASE("each address of a name is tried") {
  const RedisServer server;
  const Socket dead;
  SECTION("when the first refuses") { REQUIRE(dead.refuseOn(std::stoi(server.port()), 2)); }
  SECTION("when the first is silent") { REQUIRE(dead.listenOn(std::stoi(server.port()), 2)); }
  redis::Client client{"redis://two.test:" + server.port()};
  CHECK(askFor(client, "", {"PING"}, 3s).text == "PONG");
}

#endif

TEST_CASE("dialling takes as long as the timeout allows", "[threads]") {
  const RedisServer server{"requirepass x"};
  redis::Client alone{"redis://:x@" + server.address()};
  redis::Client twice{"redis://:x@" + server.address() + ',' + server.address()};
  redis::Client afterHastyCall{"redis://:x@" + server.address()};
  server.freeze();
  CHECK(askFor(afterHastyCall, "", {"PING"}, 10ms).type == redis::Reply::Type::Failure);
  const auto ping = [](redis::Client& client) {
    return std::async(std::launch::async, [&client] { return ask(client, {"PING"}).text; });
  };
  std::array replies{ping(alone), ping(twice), ping(afterHastyCall)};
  std::this_thread::sleep_for(1200ms);
  server.thaw();
  for (auto& reply : replies) CHECK(reply.get() == "PONG");
}

TEST_CASE("keep-alive is on") {
  const RedisServer server;
  redis::Client client{server.url()};
  REQUIRE(ask(client, {"PING"}).text == "PONG");
  std::vector<bool> keepsAlive;
  for (int fd = 0; fd < 1024; ++fd) {
    sockaddr_in peer{};
    socklen_t size = sizeof peer;
    if (getpeername(fd, reinterpret_cast<sockaddr*>(&peer), &size) != 0) continue;
    if (peer.sin_family != AF_INET || std::to_string(ntohs(peer.sin_port)) != server.port()) continue;
    int option = 0;
    size = sizeof option;
    REQUIRE(getsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &option, &size) == 0);
    keepsAlive.push_back(option != 0);
  }
  CHECK(keepsAlive == std::vector{true});
}

TEST_CASE("a server at maxclients is reported in its own words") {
  RedisServer server{"user app on >hunter2 ~* +@all"};
  REQUIRE(server({"CONFIG", "SET", "maxclients", "1"}).text == "OK");
  REQUIRE(eventually([&] { return server.statistic("connected_clients:") == 1; }));
  const std::string login = GENERATE("", "app:hunter2@");
  redis::Client client{"redis://" + login + server.address()};
  const redis::Reply reply = ask(client, {"PING"});
  CHECK_THAT(reply.text, mentions("max number of clients reached"));
  CHECK_FALSE(reply.mayHaveRun);

  const RedisServer spare{"user app on >hunter2 ~* +@all"};
  redis::Client withSpare{"redis://" + login + server.address() + ',' + spare.address()};
  CHECK(ask(withSpare, {"PING"}).text == "PONG");
}

TEST_CASE("a refused login is reported with the cause, and without the password") {
  const auto [configuration, cause] = GENERATE(table<std::string, std::string>({
      {"requirepass right", "WRONGPASS"},
      {"", "without any password configured"},
      {"rename-command AUTH \"\"", "unknown command"},
  }));
  const RedisServer server{configuration};
  redis::Client client{"redis://:hunter2" + std::string(200, 'x') + '@' + server.address()};
  const redis::Reply reply = ask(client, {"PING"});
  CHECK_THAT(reply.text, mentions(cause));
  CHECK_THAT(reply.text, !mentions("hunter2"));
  CHECK_FALSE(reply.mayHaveRun);
}
