#include "support/catch.hpp"
#include "support/limiters.hpp"
#include "support/redis_calls.hpp"

namespace {

RedisServer sentinelOf(const RedisServer& primary) {
  return RedisServer{"sentinel monitor main 127.0.0.1 " + primary.port() + " 2", true};
}

std::string urlOfSentinels(const RedisServer& first, const RedisServer& second) {
  return "redis+sentinel://" + first.address() + ',' + second.address() + "/main";
}

/// What a sentinel knows after a failover, without the seconds that one takes.
void point(RedisServer& sentinel, const RedisServer& primary) {
  REQUIRE(sentinel({"SENTINEL", "REMOVE", "main"}).text == "OK");
  REQUIRE(sentinel({"SENTINEL", "MONITOR", "main", "127.0.0.1", primary.port(), "2"}).text == "OK");
}

}  // namespace

TEST_CASE("a Sentinel failover is followed") {
  RedisServer primary{"repl-diskless-sync-delay 0"};
  RedisServer replica{"replicaof 127.0.0.1 " + primary.port()};
  REQUIRE(eventually([&] { return replica.says({"INFO"}, "master_link_status:up"); }));
  RedisServer sentinel{"requirepass watch\nsentinel monitor main 127.0.0.1 " + primary.port() +
                           " 1\nsentinel down-after-milliseconds main 1000\nsentinel failover-timeout main 3000",
                       true};
  const std::string sentinels = "redis+sentinel://127.0.0.1:" + std::to_string(freePort()) + ',' + sentinel.address();
  redis::Client watcher{"redis://:watch@" + sentinel.address()};
  REQUIRE(eventually([&] { return !ask(watcher, {"SENTINEL", "REPLICAS", "main"}).items.empty(); }));

  redis::Client lost{sentinels + "/other?sentinel-password=watch"};
  CHECK(ask(lost, {"PING"}).type == redis::Reply::Type::Failure);

  redis::Client client{sentinels + "/main?sentinel-password=watch"};
  const redis::Limiter limiter{client, Policy::parse("5/366d"), quiet(2s, redis::OnFailure::Open)};
  REQUIRE(limiter.decide("k", 2).reason == Reason::Ok);
  REQUIRE(eventually([&] { return replica({"DBSIZE"}).integer == 1; }));

  SECTION("when the primary dies") {
    primary.kill();
    CHECK(limiter.decide("k") == Decision{true, Reason::StoreDown, 5});
  }
  SECTION("when the primary is demoted under an open connection") {
    REQUIRE(eventually([&] { return ask(watcher, {"SENTINEL", "FAILOVER", "main"}).text == "OK"; }));
    REQUIRE(eventually([&] { return replica.says({"INFO"}, "role:master"); }));
    primary({"REPLICAOF", "127.0.0.1", replica.port()});
  }
  Decision decision;
  CHECK(eventually([&] { return (decision = limiter.decide("k")).reason != Reason::StoreDown; }));
  CHECK(decision.remaining == 2);
}

TEST_CASE("a server that has become a replica is dialled again, since its name may now lead elsewhere") {
  RedisServer server;
  redis::Client client{server.url()};
  const redis::Limiter limiter{client, Policy::parse("5/h"), quiet()};
  REQUIRE(limiter.consume("k"));
  const RedisServer promoted{"repl-diskless-sync-delay 0"};
  server({"REPLICAOF", "127.0.0.1", promoted.port()});
  REQUIRE(eventually([&] { return server.says({"INFO", "replication"}, "link_status:up"); }));
  server({"CONFIG", "RESETSTAT"});
  CHECK(limiter.decide("k").reason == Reason::StoreDown);
  CHECK(server.statistic("total_connections_received:") > 0);
}

TEST_CASE("a former primary that refuses writes is left within the same call") {
  RedisServer former;
  RedisServer promoted;
  RedisServer first = sentinelOf(former);
  RedisServer second = sentinelOf(former);
  redis::Client client{urlOfSentinels(first, second)};
  const redis::Limiter limiter{client, Policy::parse("5/h"), quiet()};
  REQUIRE(limiter.consume("k"));

  point(second, promoted);
  const bool firstIsCutOff = GENERATE(false, true);
  if (!firstIsCutOff) point(first, promoted);
  SECTION("NOREPLICAS") { former({"CONFIG", "SET", "min-replicas-to-write", "1"}); }
  SECTION("MASTERDOWN") {
    const Socket nowhere;
    const int port = freePort();
    REQUIRE(nowhere.refuseOn(port, 1));
    former({"CONFIG", "SET", "replica-serve-stale-data", "no"});
    former({"REPLICAOF", "127.0.0.1", std::to_string(port)});
  }
  CHECK(limiter.decide("k").reason == Reason::Ok);
  // Before version 7, Redis lets a script write without replicas, so only a plain command is sure to be refused.
  CHECK(ask(client, {"SET", "plain", "v"}).text == "OK");
  CHECK(promoted({"GET", "plain"}).text == "v");
}

TEST_CASE("a primary that keeps refusing writes is not dialled for each call") {
  RedisServer server{"min-replicas-to-write 1"};
  redis::Client client{server.url()};
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < 100; ++i) REQUIRE(ask(client, {"SET", "k", "v"}).isError("NOREPLICAS"));
  const auto pauses = (std::chrono::steady_clock::now() - start) / 50ms;
  CHECK(server.statistic("total_connections_received:") <= 6 + pauses);
}

TEST_CASE("the sentinel that answered goes first") {
  RedisServer primary;
  RedisServer first = sentinelOf(primary);
  RedisServer second = sentinelOf(primary);
  redis::Client client{urlOfSentinels(first, second)};
  first.freeze();
  REQUIRE(ask(client, {"PING"}).text == "PONG");
  first.thaw();

  // Only a client that asks the first sentinel again can reach this server.
  RedisServer decoy;
  point(first, decoy);
  for (int i = 0; i < 4; ++i) {
    primary({"CLIENT", "KILL", "TYPE", "normal"});
    REQUIRE(ask(client, {"INCR", "k"}).type == redis::Reply::Type::Integer);
  }
  CHECK(decoy({"DBSIZE"}).integer == 0);
}
