#include <atomic>
#include <future>
#include <optional>
#include <stdexcept>
#include <string>

#include "support/catch.hpp"
#include "support/redis_async.hpp"
#include "support/redis_calls.hpp"
#include "support/redis_cluster.hpp"
#ifdef RATEKIT_TEST_HAS_TLS
#include "support/redis_tls.hpp"
#endif

namespace {

/// The password of the user "app", as a cloud's token service would keep it.
struct WithTokens {
  [[nodiscard]] std::string token() const { return "secret-" + std::to_string(generation); }
  [[nodiscard]] auto function() const {
    return [this] { return redis::Credentials{"app", token()}; };
  }

  /// Gives the servers a new password, and drops the connections that used the old one.
  void rotate(const std::vector<RedisServer*>& servers) {
    ++generation;
    for (RedisServer* server : servers) {
      REQUIRE((*server)({"ACL", "SETUSER", "app", "on", "resetpass", '>' + token(), "~*", "+@all"}).text == "OK");
      (*server)({"CLIENT", "KILL", "USER", "app"});
    }
  }

  void checkFollowsRotation(redis::Client& client, const std::vector<RedisServer*>& servers) {
    for (const bool isAsync : {false, true, false, true}) {
      rotate(servers);
      for (const char* key : {"a", "b", "c"}) {  // one on each node of a cluster
        const std::vector<std::string> command{"EVAL", "return 7", "1", key};
        const redis::Reply reply = isAsync ? askAsync(client, key, command).get() : askFor(client, key, command);
        CAPTURE(reply.text);
        CHECK(reply.integer == 7);
      }
      for (RedisServer* server : servers) CHECK(server->says({"CLIENT", "LIST"}, "user=app"));
    }
  }

  std::atomic<int> generation{0};
};

}  // namespace

TEST_CASE_METHOD(WithTokens, "each new connection logs in with the present credentials"){
    SECTION("to one server"){RedisServer server;
redis::Client client{"redis://old:stale@" + server.address(), {.credentials = function()}};
checkFollowsRotation(client, {&server});
}
SECTION("as the URL's user, if the function names none") {
  RedisServer server;
  const auto passwordOnly = [this] { return redis::Credentials{.password = token()}; };
  redis::Client client{server.url() + "?user=app", {.credentials = passwordOnly}};
  checkFollowsRotation(client, {&server});
}
SECTION("to the nodes of a cluster") {
  RedisCluster cluster;
  redis::Client client{cluster.nodes[0].url(), {.credentials = function()}};
  checkFollowsRotation(client, {cluster.nodes.data(), &cluster.nodes[1], &cluster.nodes[2]});
}
SECTION("to a primary and its sentinel") {
  RedisServer primary;
  RedisServer sentinel{"requirepass watch\nsentinel monitor main 127.0.0.1 " + primary.port() + " 2", true};
  const auto watch = [] { return redis::Credentials{.password = "watch"}; };
  redis::Client client{"redis+sentinel://" + sentinel.address() + "/main",
                       {.credentials = function(), .sentinelCredentials = watch}};
  checkFollowsRotation(client, {&primary});
  CHECK_COMPLAINS("must start with redis+sentinel://", redis::Client{primary.url(), {.sentinelCredentials = watch}});
}
#ifdef RATEKIT_TEST_HAS_TLS
SECTION("over TLS") {
  TlsRedisServer server;
  redis::Client client{server.tlsUrl(), server.tls(), {.credentials = function()}};
  checkFollowsRotation(client, {&server});
  CHECK_NOTHROW(redis::Client{server.tlsUrl(), {}});
  CHECK_NOTHROW(redis::Client{server.tlsUrl(), {.checkHostName = false}});
}
#endif
}

TEST_CASE("a connection that is told to log in is replaced") {
  const RedisServer server{"requirepass secret"};
  std::atomic<int> calls{0};
  redis::Client client{server.url(), {.credentials = [&] {
                         return redis::Credentials{"", ++calls > 1 ? "secret" : ""};
                       }}};
  CHECK(ask(client, {"PING"}).isError("NOAUTH"));
  CHECK(ask(client, {"PING"}).text == "PONG");
}

TEST_CASE("credentials that cannot be had, or are wrong, fail the call with the cause and no password") {
  const RedisServer server{"requirepass right"};
  std::function<redis::Credentials()> next = [] { return redis::Credentials{"", "hunter2"}; };
  redis::Client client{server.url(), {.credentials = [&] { return next(); }}};
  const bool isAsync = GENERATE(false, true);
  const auto ping = [&] { return isAsync ? askAsync(client, "", {"PING"}).get() : ask(client, {"PING"}); };
  CHECK(ping().text == server.address() + ": WRONGPASS: AUTH was refused; check the user and password");

  std::string cause = "the credentials function threw";
  SECTION("an exception") {
    next = []() -> redis::Credentials { throw std::runtime_error{"the vault is sealed"}; };
    cause += ": the vault is sealed";
  }
  SECTION("one that quotes the password") {
    next = []() -> redis::Credentials { throw std::runtime_error{"cannot refresh hunter2"}; };
    cause += "; its message holds the password, and is left out";
  }
  SECTION("anything else") {
    next = []() -> redis::Credentials { throw 42; };
  }
  const redis::Reply reply = ping();
  CHECK(reply.text == server.address() + ": " + cause);
  CHECK_FALSE(reply.mayHaveRun);

  next = [] { return redis::Credentials{"", "right"}; };
  CHECK(ping().text == "PONG");
}

TEST_CASE("a slow credentials function does not hold up a call, and does not outlast its client") {
  const RedisServer server;
  std::promise<void> entered;
  std::promise<void> mayReturn;
  const auto slow = [&] {
    entered.set_value();
    mayReturn.get_future().wait();
    return redis::Credentials{};
  };
  std::optional<redis::Client> client{std::in_place, server.url(), redis::ClientOptions{.credentials = slow}};
  CHECK_THAT(askFor(*client, "", {"PING"}, 500ms).text, mentions("timed out while connecting"));
  entered.get_future().wait();
  auto ended = std::async(std::launch::async, [&] { client.reset(); });
  CHECK(ended.wait_for(50ms) == std::future_status::timeout);
  mayReturn.set_value();
}
