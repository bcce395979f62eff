#include <atomic>
#include <filesystem>
#include <future>
#include <map>

#include "support/catch.hpp"
#include "support/limiters.hpp"
#include "support/redis_calls.hpp"
#include "support/redis_cluster.hpp"

namespace {

/// A key whose slot the test moves by hand, one Redis key at a time. Each test has another slot of one cluster.
struct WithMovingSlot {
  static RedisCluster& cluster() {
    static RedisCluster shared;
    return shared;
  }
  static std::string freshKey() {
    static int made = 0;
    return "key" + std::to_string(++made);
  }

  redis::Options options() {
    redis::Options chosen = patient();
    chosen.onError = [this](const std::string& cause) { errors += cause; };
    return chosen;
  }

  void open() {
    REQUIRE(target({"CLUSTER", "SETSLOT", std::to_string(slot), "IMPORTING", idOf(source)}).text == "OK");
    REQUIRE(source({"CLUSTER", "SETSLOT", std::to_string(slot), "MIGRATING", idOf(target)}).text == "OK");
  }
  void move(const std::string& name) {
    REQUIRE(source({"MIGRATE", "127.0.0.1", target.port(), name, "0", "10000"}).text == "OK");
  }
  void finish() {
    const std::string number = std::to_string(slot);
    for (const redis::Reply& name : source({"CLUSTER", "GETKEYSINSLOT", number, "100"}).items) move(name.text);
    for (RedisServer* node : {&target, &source}) {
      REQUIRE((*node)({"CLUSTER", "SETSLOT", number, "NODE", idOf(target)}).text == "OK");
    }
  }

  const std::string key = freshKey();
  const std::string stored = "ratekit:1:t:token-bucket:3600000000:" + key;
  const std::string record = "ratekit:tickets:{" + stored + '}';
  const std::size_t slot = redis::detail::slotOf(stored);
  RedisServer& source = cluster().firstOwnerOf(slot);
  RedisServer& target = cluster().neighbourOf(slot);
  redis::Client client{source.url()};
  ManualClock clock;
  std::string errors;
  const redis::Limiter limiter{client, Policy::parse("100/h"), clock, options()};
};

}  // namespace

TEST_CASE_METHOD(WithMovingSlot, "a ticket gives nothing back after a reset or refund that its record was apart from") {
  Ticket ticket = takeAll(need(limiter, key, 50));
  open();
  move(GENERATE(false, true) ? stored : record);
  CHECK((GENERATE(false, true) ? limiter.reset(key) : limiter.refund(key, 50)));
  CHECK(limiter.consume(key, 100));
  finish();
  ticket.settle(0, 0);
  CHECK(limiter.available(key) == 0);
}

TEST_CASE_METHOD(WithMovingSlot, "a ticket learns of a faster rate that its record was apart from") {
  Ticket ticket = takeAll(need(limiter, key, 50));
  const redis::Limiter faster = limiter.with(Policy::parse("6000/h capacity=100"));
  open();
  move(stored);
  REQUIRE(faster.consume(key));
  clock.advance(1min);
  finish();
  REQUIRE((GENERATE(false, true) ? faster : limiter).consume(key, 100));
  CHECK(ticket.settle(0, 0));
  CHECK(limiter.available(key) == 0);
}

TEST_CASE_METHOD(WithMovingSlot, "reset and refund are confirmed on a slot that is migrating") {
  REQUIRE(limiter.consume(key, 30));
  Ticket ticket = GENERATE(false, true) ? takeAll(need(limiter, key, 1)) : Ticket{};
  open();
  CHECK(limiter.refund(key, ticket ? 11 : 10));
  CHECK(limiter.available(key) == 80);
  CHECK(limiter.reset(key));
  CHECK(limiter.available(key) == 100);
  CHECK(errors.empty());
  finish();
}

TEST_CASE_METHOD(WithMovingSlot, "a settlement is false, and says why, while the record is on another node") {
  Ticket ticket = takeAll(need(limiter, key, 50));
  open();
  move(GENERATE(false, true) ? stored : record);
  CHECK_FALSE(ticket.settle(0, 10));
  CHECK_THAT(errors, mentions("TRYAGAIN"));
  CHECK(limiter.available(key) == 50);
  finish();
}

TEST_CASE_METHOD(WithMovingSlot, "a take in a migrating slot does without a record, and makes no second one") {
  Ticket early = takeAll(need(limiter, key, 50));
  open();
  move(stored);
  Ticket under = takeAll(need(limiter, key, 10));
  Ticket over = takeAll(need(limiter, key, 10));
  CHECK(over.settle(0, 15));
  CHECK(errors.empty());
  CHECK(limiter.available(key) == 25);
  finish();

  CHECK_FALSE(under.settle(0, 0));
  CHECK_THAT(errors, mentions("gives nothing back"));
  CHECK(early.settle(0, 20));
  CHECK(limiter.available(key) == 55);
}

TEST_CASE_METHOD(WithMovingSlot, "a refused list gives back a take that did without a record") {
  const redis::Limiter shut{client, Policy::parse("1/day"), clock, patient()};
  REQUIRE(limiter.consume(key, 5));
  open();
  // Lists go in the order of their slots, so the refusal must come from a later one.
  std::string other = "x";
  while (redis::detail::slotOf("ratekit:1:t:token-bucket:86400000000:" + other) <= slot) other += 'x';
  REQUIRE(shut.consume(other));
  CHECK_FALSE(takeAll(need(limiter, key, 10), need(shut, other)));
  CHECK(limiter.available(key) == 95);
  finish();
}

TEST_CASE_METHOD(WithMovingSlot, "no batch is prepaid that could not go back") {
  REQUIRE(limiter.consume(key));
  open();
  redis::Options prepaying = options();
  prepaying.prepay = 50;
  const redis::Limiter batches{client, limiter.policy(), clock, prepaying};
  CHECK(admittedOf(9, batches, key) == 9);
  CHECK(limiter.available(key) == 90);
  finish();
}

TEST_CASE_METHOD(WithMovingSlot, "in a cluster, a plan sees the key's block in another slot, or in one that migrates") {
  redis::Options chosen = options();
  chosen.colocate = GENERATE(false, true);
  REQUIRE(redis::Limiter(client, limiter.policy(), clock, chosen).blockFor(key, 1h));
  const std::string number = std::to_string(chosen.colocate ? redis::detail::slotOf(':' + key) : slot);
  RedisServer& owner = cluster().firstOwnerOf(std::stoul(number));
  RedisServer& heir = cluster().neighbourOf(std::stoul(number));
  REQUIRE(heir({"CLUSTER", "SETSLOT", number, "IMPORTING", idOf(owner)}).text == "OK");
  REQUIRE(owner({"CLUSTER", "SETSLOT", number, "MIGRATING", idOf(heir)}).text == "OK");

  redis::Client unaware{source.url()};  // that this is a cluster
  const redis::Limiter plan = redis::Limiter{unaware, limiter.policy(), clock, chosen}.with(Policy::parse("5/s"));
  CHECK(plan.decide(key).retryAfter == 1h);
  CHECK(takeAll(need(plan, key)).decision().retryAfter == 1h);
  CHECK(plan.reset(key));
  CHECK(plan.consume(key));
  CHECK(errors.empty());
}

TEST_CASE("a reshard finishes under a load of tickets, and loses no count", "[.reshard]") {
  constexpr std::size_t slots = 200;
  constexpr std::size_t keysPerSlot = 8;  // with their records, more than the tool moves at once
  RedisCluster cluster;
  RedisServer& source = cluster.nodes[0];
  redis::Client client{source.url()};
  const redis::Limiter limiter{client, Policy::parse("1000000/h"), ManualClock{}, quiet(20s)};

  std::vector<std::vector<std::string>> keys(slots);
  std::map<std::string, std::int64_t> used;
  std::vector<Ticket> open;
  for (int i = 0; open.size() < slots * keysPerSlot; ++i) {
    const std::string key = std::to_string(i);
    const std::size_t slot = redis::detail::slotOf("ratekit:1:t:token-bucket:3600000000:" + key);
    if (slot >= slots || keys[slot].size() == keysPerSlot) continue;
    keys[slot].push_back(key);
    open.push_back(takeAll(need(limiter, key, used[key] = 5)));
  }

  const std::filesystem::path server{RATEKIT_REDIS_SERVER};
  const std::string cli = server.parent_path() / (server.filename() == "valkey-server" ? "valkey-cli" : "redis-cli");
  const std::string command = cli + " --cluster reshard " + source.address() + " --cluster-yes --cluster-from " +
                              idOf(source) + " --cluster-to " + idOf(cluster.nodes[1]) + " --cluster-slots 200 2>&1";
  auto reshard = std::async(std::launch::async, [&] { return shell(command); });

  // The load follows the tool from slot to slot, at about 400 tickets a second.
  int refused = 0;
  int tickets = 0;
  for (std::size_t i = 0, slot = 0; reshard.wait_for(2ms) != std::future_status::ready; ++i) {
    while (slot + 1 < slots && source({"CLUSTER", "COUNTKEYSINSLOT", std::to_string(slot)}).integer == 0) ++slot;
    const std::string& key = keys[slot][i % keysPerSlot];
    Ticket ticket = takeAll(need(limiter, key, 5));
    ++(ticket ? tickets : refused);
    used[key] += i % 2 == 0 && ticket.settle(0, 2) ? 2 : 5;
  }

  const Finished finished = reshard.get();
  INFO(finished.output.substr(finished.output.size() - std::min<std::size_t>(finished.output.size(), 400)));
  CHECK(finished.status == 0);
  CHECK_THAT(source({"CLUSTER", "NODES"}).text, mentions(" connected 200-"));
  CHECK(tickets > 0);
  CHECK(refused == 0);
  for (RedisServer& node : cluster.nodes) CHECK_THAT(node({"CLUSTER", "NODES"}).text, !mentions("["));
  std::map<std::string, std::int64_t> wrong;
  for (const auto& [key, count] : used) {
    if (const std::int64_t excess = 1'000'000 - limiter.available(key) - count; excess != 0) wrong[key] = excess;
  }
  CHECK(wrong.empty());
  CHECK(std::all_of(open.begin(), open.end(), [](Ticket& ticket) { return ticket.cancel(); }));
}
