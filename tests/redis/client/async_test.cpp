#include <atomic>
#include <future>

#include "support/catch.hpp"
#include "support/delaying_relay.hpp"
#include "support/limiters.hpp"
#include "support/redis_async.hpp"
#include "support/redis_calls.hpp"
#include "support/waiting.hpp"

namespace {

constexpr std::array<std::string_view, 1> pingCommand{"PING"};

redis::Deadline inTenSeconds() { return redis::Deadline::clock::now() + 10s; }

}  // namespace

TEST_CASE("a transport with only execute answers an asynchronous call inside it") {
  struct Echo : redis::Transport {
    redis::Reply execute(std::string_view key, std::span<const std::string_view> command,
                         redis::Deadline /*deadline*/) override {
      return {.type = redis::Reply::Type::Text, .text = std::string{key}.append(command[0])};
    }
  } echo;
  auto reply = askAsync(echo, "key ", {"word"});
  REQUIRE(isDone(reply));
  CHECK(reply.get().text == "key word");
}

TEST_CASE("an asynchronous call returns while the server is frozen", "[threads]") {
  const RedisServer server{"requirepass x"};
  redis::Client client{"redis://:x@" + server.address()};
  std::string text = "short";
  SECTION("before the login") {}
  SECTION("with more than the socket's buffers hold") {
    REQUIRE(ask(client, {"PING"}).text == "PONG");
    text.assign(8'000'000, 'x');
  }
  server.freeze();
  auto reply = askAsync(client, "", {"ECHO", text});
  CHECK(reply.wait_for(30ms) == std::future_status::timeout);
  // The client's thread is not held up either.
  CHECK_THAT(askAsync(client, "", {"PING"}, 0ms).get().text, mentions("timed out before sending"));
  server.thaw();
  CHECK(reply.get().text.size() == text.size());
}

TEST_CASE("calls in flight are all sent before the first is answered", "[threads]") {
  const int port = freePort();
  const Socket listener;
  REQUIRE(listener.listenOn(port));
  redis::Client client{"redis://127.0.0.1:" + std::to_string(port)};
  std::vector<std::future<redis::Reply>> replies(200);
  for (auto& reply : replies) reply = askAsync(client, "", {"PING"});
  const Socket peer = listener.accepted();
  std::string commands;
  for (std::size_t i = 0; i < replies.size(); ++i) commands += redis::detail::encode(pingCommand);
  REQUIRE(peer.readUntil(commands) == commands);
  for (std::size_t i = 0; i < replies.size(); ++i) peer.write("+PONG\r\n");
  for (auto& reply : replies) CHECK(reply.get().text == "PONG");
}

TEST_CASE("blocking and asynchronous calls share a connection, and each gets its own reply", "[threads]") {
  RedisServer server;
  const DelayingRelay relay{std::stoi(server.port()), 2ms};
  redis::Client client{GENERATE(false, true) ? relay.url() : server.url()};
  std::atomic<int> wrong = 0;
  onThreads(6, [&](int thread) {
    for (int i = 0; i < 50; ++i) {
      const std::string word = std::to_string(thread) + ':' + std::to_string(i);
      auto later = askAsync(client, "", {"ECHO", word + " later"});
      if (thread % 2 == 0 && ask(client, {"ECHO", word}).text != word) ++wrong;
      if (later.get().text != word + " later") ++wrong;
    }
  });
  CHECK(wrong == 0);
  CHECK(server({"CLIENT", "KILL", "TYPE", "normal"}).integer == 1);
}

TEST_CASE("the relay adds its delay to a round trip", "[threads]") {
  const RedisServer server;
  const DelayingRelay relay{std::stoi(server.port()), 20ms};
  redis::Client client{relay.url()};
  const auto start = std::chrono::steady_clock::now();
  CHECK(ask(client, {"PING"}).text == "PONG");
  CHECK(std::chrono::steady_clock::now() - start >= 20ms);
}

TEST_CASE("a callback may use its client", "[threads]") {
  const RedisServer server;
  redis::Client client{server.url()};
  std::promise<std::pair<redis::Reply, std::future<redis::Reply>>> inner;
  client.executeAsync("", pingCommand, inTenSeconds(), [&](const redis::Reply& /*reply*/) {
    auto later = askAsync(client, "", {"ECHO", "later"});
    inner.set_value({ask(client, {"ECHO", "now"}), std::move(later)});
  });
  auto [now, later] = inner.get_future().get();
  CHECK(now.text == "now");
  CHECK(later.get().text == "later");
}

TEST_CASE("an asynchronous failure says whether the command may have run", "[threads]") {
  RedisServer server{"user app on >x ~* +@all"};
  redis::Client client{"redis://app:x@" + server.address()};

  SECTION("not if there is no connection") {
    server.kill();
    const redis::Reply reply = askAsync(client, "k", {"INCR", "k"}, 24h).get();
    CHECK_THAT(reply.text, mentions("Connection refused"));
    CHECK_FALSE(reply.mayHaveRun);
  }
  SECTION("not if the login outlasts it") {
    server.freeze();
    const redis::Reply reply = askAsync(client, "k", {"INCR", "k"}, 200ms).get();
    CHECK_THAT(reply.text, mentions("timed out while connecting"));
    CHECK_FALSE(reply.mayHaveRun);
  }
  SECTION("but it may after a timeout, which spares a more patient call") {
    REQUIRE(ask(client, {"SET", "k", "0"}).text == "OK");
    server.freeze();
    auto patientReply = askAsync(client, "k", {"INCR", "k"});
    const redis::Reply reply = askAsync(client, "k", {"INCR", "k"}, 200ms).get();
    CHECK_THAT(reply.text, mentions("timed out"));
    CHECK(reply.mayHaveRun);
    server.thaw();
    CHECK(patientReply.get().integer == 1);
    CHECK(ask(client, {"GET", "k"}).text == "2");
  }
  SECTION("and a restart between calls fails none") {
    REQUIRE(askAsync(client, "k", {"INCR", "k"}).get().integer == 1);
    server.kill();
    server.start();
    CHECK(askAsync(client, "k", {"INCR", "k"}).get().integer == 1);
  }
}

TEST_CASE("asynchronous failures open the breaker", "[threads]") {
  const RedisServer server;
  redis::Client client{server.url()};
  server.freeze();
  const auto isRejected = [&] {
    const redis::Reply reply = askAsync(client, "", {"PING"}, 20ms).get();
    return !reply.mayHaveRun && reply.text.ends_with(": timed out");
  };
  CHECK(eventually(isRejected, 5s));
}

TEST_CASE("a client's destructor fails what is in flight", "[threads]") {
  RedisServer server;
  auto client = std::make_unique<redis::Client>(server.url());
  redis::Client& dying = *client;
  auto blocked = askAsync(dying, "", {"BLPOP", "nothing", "0"}, 24h);
  REQUIRE(eventually([&] { return server.statistic("blocked_clients:") == 1; }));

  SECTION("and what a callback sends then") {
    std::future<redis::Reply> again;
    dying.executeAsync("", pingCommand, redis::Deadline::max(),
                       [&](const redis::Reply& /*reply*/) { again = askAsync(dying, "", {"PING"}); });
    client.reset();
    REQUIRE(isDone(again));
    CHECK_FALSE(again.get().mayHaveRun);
  }
  SECTION("also from inside a callback") {
    std::promise<void> hasReturned;
    std::promise<void> isDestroyed;
    dying.executeAsync("", pingCommand, redis::Deadline{}, [&](const redis::Reply& /*reply*/) {
      hasReturned.get_future().wait();
      client.reset();
      std::exchange(isDestroyed, {}).set_value();
    });
    const auto destroyed = isDestroyed.get_future();
    hasReturned.set_value();
    destroyed.wait();
  }
  REQUIRE(isDone(blocked));
  const redis::Reply reply = blocked.get();
  CHECK_THAT(reply.text, mentions("client was destroyed"));
  CHECK(reply.mayHaveRun);
}

#ifdef RATEKIT_TEST_CAN_FORK
TEST_CASE("a child process makes asynchronous calls, and leaves its parent's alone") {
  RedisServer server;
  std::atomic<bool> isOver = false;
  std::atomic<int> answered = 0;
  std::atomic<int> failed = 0;
  std::function<void(redis::Reply)> again;
  std::optional<redis::Client> client{server.url()};
  again = [&, &parents = *client](const redis::Reply& reply) {
    if (isOver) return;
    ++(reply.text == "PONG" ? answered : failed);
    parents.executeAsync("", pingCommand, inTenSeconds(), again);
  };
  for (int i = 0; i < 50; ++i) client->executeAsync("", pingCommand, inTenSeconds(), again);
  REQUIRE(eventually([&] { return answered > 50; }));

  for (int i = 0; i < 10; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);
      const int callbacks = answered + failed;
      const bool isServed = i == 0 || askAsync(*client, "", {"ECHO", "child"}).get().text == "child";
      client.reset();
      _exit(!isServed ? 1 : answered + failed != callbacks ? 2 : 0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    CHECK(status == 0);
  }
  CHECK(eventually([&, target = answered + 100] { return answered > target; }));
  CHECK(failed == 0);
  isOver = true;
}
#endif
