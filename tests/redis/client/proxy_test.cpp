#include <array>
#include <optional>
#include <string>

#include <ratekit/decide_all.hpp>
#include <ratekit/ticket.hpp>

#include "support/catch.hpp"
#include "support/redis_async.hpp"
#include "support/redis_calls.hpp"

namespace {

/// Empty where twemproxy is not installed.
std::string findTwemproxy() {
  const std::string line = shell("PATH=$PATH:/usr/sbin; command -v nutcracker").output;
  if (line.empty()) WARN("nutcracker is not installed, so this test is skipped");
  return line.substr(0, line.find('\n'));
}

/// A real twemproxy before four servers.
class Twemproxy {
 public:
  Twemproxy(const std::string& program, const std::string& setting) {
    std::string pool = "pool:\n  listen: 127.0.0.1:" + std::to_string(port_) + "\n  redis: true\n  hash: murmur\n  " +
                       setting + "\n  servers:\n";
    // Named, so that a key's server does not depend on the ports.
    for (std::size_t i = 0; i < servers.size(); ++i) {
      pool += "    - " + servers[i].address() + ":1 s" + std::to_string(i) + '\n';
    }
    process_.emplace(
        std::vector<std::string>{program, "-c", scratch_.write("conf", pool), "-a", "127.0.0.1", "-s",
                                 std::to_string(freePort()), "-o", scratch_ / "log", "-p", scratch_ / "pid"},
        scratch_ / "log");
    if (!eventually([this] { return Socket{}.connectTo(port_); })) throw std::runtime_error{scratch_.read("log")};
  }

  [[nodiscard]] std::string url() const { return "redis://127.0.0.1:" + std::to_string(port_) + "?sharded=true"; }

  std::array<RedisServer, 4> servers;

 private:
  Scratch scratch_;
  int port_ = freePort();
  std::optional<Child> process_;
};

}  // namespace

TEST_CASE("the URL says whether keys are sharded") {
  CHECK_FALSE(redis::Client{"redis://127.0.0.1?sharded=true"}.partitionOf("k").has_value());
  CHECK(redis::Client{"redis://127.0.0.1?sharded=false"}.partitionOf("k").has_value());
  CHECK_COMPLAINS("expected sharded=true or sharded=false", redis::Client{"redis://127.0.0.1?sharded=4"});
}

TEST_CASE("limits, blocks, tickets and permits hold behind twemproxy") {
  const std::string program = findTwemproxy();
  if (program.empty()) return;
  Twemproxy proxy{program, GENERATE("preconnect: false", "hash_tag: \"{}\"")};
  redis::Client client{proxy.url()};
  const redis::Limiter users{client, Policy::parse("10/366d"), patient("users")};

  const redis::Limiter site{client, Policy::parse("10/h"), patient("site")};
  int admitted = 0;
  for (int i = 0; i < 60; ++i) admitted += decideAll(need(users, std::to_string(i)), need(site, "all")) ? 1 : 0;
  CHECK(admitted == 10);

  const redis::ConcurrencyLimiter pool{
      client, 1, {.name = "pool", .onFailure = redis::OnFailure::Closed, .timeout = 20s}};
  for (int i = 0; i < 12; ++i) {
    const std::string key = "key" + std::to_string(i);
    Ticket ticket = takeAll(need(users, key, 8));
    CHECK(ticket.settle(0, 3));
    CHECK(users.available(key) == 7);

    const Permit permit = pool.tryAcquire(key);
    CHECK(permit);
    CHECK(pool.tryAcquire(key).reason() == Reason::Limited);

    CHECK(users.blockFor(key, 1h));
    CHECK_FALSE(users.consume(key));
    CHECK_FALSE(users.with(Policy::parse("100/s")).consume(key));
  }
  for (RedisServer& server : proxy.servers) CHECK(server({"DBSIZE"}).integer > 0);
}

TEST_CASE("a command that twemproxy gave up on may have run") {
  const std::string program = findTwemproxy();
  if (program.empty()) return;
  Twemproxy proxy{program, "timeout: 50"};
  redis::Client client{proxy.url()};
  for (const RedisServer& server : proxy.servers) server.freeze();
  for (const redis::Reply& reply : {askFor(client, "k", {"INCR", "k"}), askAsync(client, "k", {"INCR", "k"}).get()}) {
    CHECK(reply.type == redis::Reply::Type::Failure);
    CHECK(reply.mayHaveRun);
    CHECK_THAT(reply.text, mentions("the proxy says: ERR Connection timed out"));
  }
}
