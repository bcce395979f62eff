#include <atomic>
#include <future>

#include "support/catch.hpp"
#include "support/limiters.hpp"
#include "support/redis_server.hpp"

namespace {

struct Cluster {
  static constexpr const char* configuration =
      "cluster-enabled yes\ncluster-node-timeout 1000\nrepl-diskless-sync-delay 0";
  std::array<RedisServer, 3> nodes{RedisServer{configuration}, RedisServer{configuration}, RedisServer{configuration}};

  Cluster() {
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      std::vector<std::string> command{"CLUSTER", "ADDSLOTS"};
      for (std::size_t each = 0; each < redis::detail::slotCount; ++each) {
        if (ownerOf(each) == i) command.push_back(std::to_string(each));
      }
      nodes[i](command);
      nodes[i]({"CLUSTER", "SET-CONFIG-EPOCH", std::to_string(i + 1)});
    }
    for (RedisServer& node : nodes) meet(node);
    for (RedisServer& node : nodes)
      REQUIRE(eventually([&] { return says(node, {"CLUSTER", "INFO"}, "cluster_state:ok"); }));
  }

  static std::size_t ownerOf(std::size_t slot) { return slot * 3 / redis::detail::slotCount; }
  static std::string idOf(RedisServer& node) { return node({"CLUSTER", "MYID"}).text; }
  static bool says(RedisServer& node, const std::vector<std::string>& command, const std::string& words) {
    return node(command).text.find(words) != std::string::npos;
  }
  void meet(RedisServer& node) {
    for (RedisServer& other : nodes) node({"CLUSTER", "MEET", "127.0.0.1", other.port()});
  }

  const Policy policy = Policy::parse("sliding-log 1000000/366d");
  const std::string key = redis::detail::keyPrefix("t", policy) + "hot";
  const std::size_t slot = redis::detail::slotOf(key);
  RedisServer& owner = nodes[ownerOf(slot)];
  RedisServer& neighbour = nodes[(ownerOf(slot) + 1) % 3];
};

redis::Options quiet(redis::OnFailure mode) {
  return {.name = "t", .onFailure = mode, .timeout = 2s, .onError = [](const std::string& /*cause*/) {}};
}

}  // namespace

TEST_CASE_METHOD(Cluster, "keys spread over a cluster, and a slot moves under load without losing a count",
                 "[threads]") {
  redis::Client client{"redis://127.0.0.1:" + std::to_string(freePort()) + ',' + neighbour.address()};
  const redis::Limiter limiter{client, policy, patient()};
  const redis::Limiter one = limiter.with(Policy::parse("1/h"));
  for (int i = 0; i < 300; ++i) REQUIRE(admittedOf(2, one, "{same}" + std::to_string(i)) == 1);
  for (RedisServer& node : nodes) CHECK(node({"DBSIZE"}).integer > 50);
  CHECK(neighbour.statistic("errorstat_MOVED:count=") <= 2);

  std::atomic<bool> done = false;
  std::atomic<int> admitted = 0;
  std::atomic<int> refused = 0;
  auto load = std::async(std::launch::async, [&] {
    onThreads(4, [&](int /*thread*/) {
      for (int i = 0; i < 200'000 && !done; ++i) ++(limiter.consume("hot") ? admitted : refused);
    });
  });
  const auto underLoad = [&](RedisServer& node, const std::vector<std::string>& command) {
    CHECK(eventually([&, target = admitted + 100] { return admitted > target; }));
    CHECK(node(command).text == "OK");
  };
  const std::string number = std::to_string(slot);
  underLoad(neighbour, {"CLUSTER", "SETSLOT", number, "IMPORTING", idOf(owner)});
  underLoad(owner, {"CLUSTER", "SETSLOT", number, "MIGRATING", idOf(neighbour)});
  for (const redis::Reply& moved : owner({"CLUSTER", "GETKEYSINSLOT", number, "100"}).items) {
    underLoad(owner, {"MIGRATE", "127.0.0.1", neighbour.port(), moved.text, "0", "10000"});
  }
  underLoad(neighbour, {"CLUSTER", "SETSLOT", number, "NODE", idOf(neighbour)});
  underLoad(owner, {"CLUSTER", "SETSLOT", number, "NODE", idOf(neighbour)});
  underLoad(owner, {"CONFIG", "SET", "maxmemory", "0"});
  done = true;
  load.get();
  CHECK(owner.statistic("errorstat_ASK:count=") > 0);
  CHECK(refused == 0);
  CHECK(limiter.available("hot") == 1'000'000 - admitted);
}

TEST_CASE_METHOD(Cluster, "a cluster's replica takes over from a dead primary") {
  RedisServer replica{configuration};
  meet(replica);
  REQUIRE(eventually([&] { return replica({"CLUSTER", "REPLICATE", idOf(owner)}).text == "OK"; }));
  for (RedisServer& node : nodes) REQUIRE(eventually([&] { return says(node, {"CLUSTER", "NODES"}, "slave"); }));
  redis::Client client{neighbour.url()};
  const redis::Limiter limiter{client, policy, quiet(redis::OnFailure::Closed)};
  REQUIRE(eventually([&] { return says(replica, {"INFO"}, "master_link_status:up"); }));
  REQUIRE(limiter.consume("hot", 7));
  REQUIRE(eventually([&] { return replica({"DBSIZE"}).integer == 1; }));

  owner.kill();
  CHECK(limiter.decide("hot").reason == Reason::StoreDown);
  CHECK(eventually([&] { return limiter.available("hot") == 1'000'000 - 7; }));
}

TEST_CASE("a Sentinel failover is followed") {
  RedisServer primary{"repl-diskless-sync-delay 0"};
  RedisServer replica{"replicaof 127.0.0.1 " + primary.port()};
  REQUIRE(eventually([&] { return Cluster::says(replica, {"INFO"}, "master_link_status:up"); }));
  RedisServer sentinel{"requirepass watch\nsentinel monitor main 127.0.0.1 " + primary.port() +
                           " 1\nsentinel down-after-milliseconds main 1000\nsentinel failover-timeout main 3000",
                       true};
  const std::string sentinels = "redis+sentinel://127.0.0.1:" + std::to_string(freePort()) + ',' + sentinel.address();
  redis::Client watcher{"redis://:watch@" + sentinel.address()};
  REQUIRE(eventually([&] { return !ask(watcher, {"SENTINEL", "REPLICAS", "main"}).items.empty(); }));

  redis::Client lost{sentinels + "/other?sentinel-password=watch"};
  CHECK(ask(lost, {"PING"}).type == redis::Reply::Type::Failure);

  redis::Client client{sentinels + "/main?sentinel-password=watch"};
  const redis::Limiter limiter{client, Policy::parse("5/366d"), quiet(redis::OnFailure::Open)};
  REQUIRE(limiter.decide("k", 2).reason == Reason::Ok);
  REQUIRE(eventually([&] { return replica({"DBSIZE"}).integer == 1; }));

  SECTION("when the primary dies") {
    primary.kill();
    CHECK(limiter.decide("k") == Decision{true, Reason::StoreDown, 5});
  }
  SECTION("when the primary is demoted under an open connection") {
    REQUIRE(eventually([&] { return ask(watcher, {"SENTINEL", "FAILOVER", "main"}).text == "OK"; }));
    REQUIRE(eventually([&] { return Cluster::says(replica, {"INFO"}, "role:master"); }));
    primary({"REPLICAOF", "127.0.0.1", replica.port()});
  }
  Decision decision;
  CHECK(eventually([&] { return (decision = limiter.decide("k")).reason != Reason::StoreDown; }));
  CHECK(decision.remaining == 2);
}

TEST_CASE("a server that has become a replica is dialled again, since its name may now lead elsewhere") {
  RedisServer server;
  redis::Client client{server.url()};
  const redis::Limiter limiter{client, Policy::parse("5/h"), patient()};
  REQUIRE(limiter.consume("k"));
  const RedisServer promoted{"repl-diskless-sync-delay 0"};
  server({"REPLICAOF", "127.0.0.1", promoted.port()});
  REQUIRE(eventually([&] { return server({"INFO", "replication"}).text.find("link_status:up") != std::string::npos; }));
  server({"CONFIG", "RESETSTAT"});
  CHECK(limiter.decide("k").reason == Reason::StoreDown);
  CHECK(server.statistic("total_connections_received:") > 0);
}
