#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include <ratekit/redis/concurrency_limiter.hpp>

#include "support/catch.hpp"
#include "support/delaying_relay.hpp"
#include "support/redis_cluster.hpp"

namespace {

/// The least that a user may write: it blocks, and knows no partitions. `before` runs ahead of each command.
struct HookedTransport final : redis::Transport {
  using Command = std::span<const std::string_view>;

  HookedTransport(redis::Transport& wrapped, std::function<void(Command)> hook)
      : inner{wrapped}, before{std::move(hook)} {}

  redis::Reply execute(std::string_view key, Command command, redis::Deadline deadline) override {
    before(command);
    return inner.execute(key, command, deadline);
  }

  static bool renews(Command command) { return command.back().starts_with('+'); }

  redis::Transport& inner;
  std::function<void(Command)> before;
};

class CauseLog {
 public:
  redis::ConcurrencyOptions options(std::chrono::milliseconds lease) {
    const auto note = [this](const std::string& cause) {
      const std::lock_guard lock{mutex_};
      text_ += cause + '\n';
    };
    return {.name = "t", .onFailure = redis::OnFailure::Closed, .timeout = 20s, .onError = note, .lease = lease};
  }

  std::string text() {
    const std::lock_guard lock{mutex_};
    return text_;
  }

 private:
  std::mutex mutex_;
  std::string text_;
};

/// Calls `action` with 0 to `count` - 1, on enough threads to hide the round trips.
void forEachAtOnce(std::size_t count, const std::function<void(std::size_t)>& action) {
  std::atomic<std::size_t> next{0};
  std::vector<std::jthread> threads;
  while (threads.size() < 64) {
    threads.emplace_back([&] {
      for (std::size_t i = next++; i < count; i = next++) action(i);
    });
  }
}

/// Holds each key at a limit of 1 for longer than the lease, and then lets a rival try them all.
void checkNoneIsGrantedTwice(redis::Transport& holders, redis::Transport& rivals, std::size_t keys,
                             std::chrono::milliseconds lease) {
  CauseLog log;
  const redis::ConcurrencyLimiter holder{holders, 1, log.options(lease)};
  const redis::ConcurrencyLimiter rival{rivals, 1, log.options(lease)};
  std::vector<Permit> permits(keys);
  forEachAtOnce(keys, [&](std::size_t i) { permits[i] = holder.tryAcquire(std::to_string(i)); });
  CHECK(std::ranges::all_of(permits, [](const Permit& permit) { return static_cast<bool>(permit); }));
  std::this_thread::sleep_for(lease * 5 / 4);

  std::atomic<int> grantedTwice{0};
  forEachAtOnce(keys, [&](std::size_t i) { grantedTwice += rival.tryAcquire(std::to_string(i)) ? 1 : 0; });
  CHECK(grantedTwice == 0);
  CAPTURE(log.text());
  CHECK(log.text().empty());
  forEachAtOnce(keys, [&](std::size_t i) { permits[i].release(); });
}

}  // namespace

TEST_CASE("more keys keep their leases than round trips fit in a lease") {
  RedisServer server;
  const DelayingRelay relay{std::stoi(server.port()), 20ms};
  redis::Client far{relay.url()};
  redis::Client near{server.url()};
  checkNoneIsGrantedTwice(far, near, 300, 2s);
  CHECK(server({"DBSIZE"}).integer == 0);
}

TEST_CASE("many keys keep their leases in a cluster, through a transport that blocks") {
  RedisCluster cluster;
  redis::Client client{cluster.nodes[0].url()};
  HookedTransport slow{client, [](auto /*command*/) { std::this_thread::sleep_for(20ms); }};
  checkNoneIsGrantedTwice(slow, client, 300, 2s);
}

TEST_CASE("thousands of keys keep their leases", "[.long]") {
  const auto [keys, lease] = GENERATE(std::pair{2'000U, 2s}, std::pair{30'000U, 10s});
  const auto roundTrip = GENERATE(2ms, 20ms);
  CAPTURE(keys, roundTrip.count());
  SECTION("on one server") {
    RedisServer server;
    const DelayingRelay relay{std::stoi(server.port()), roundTrip};
    redis::Client far{relay.url()};
    redis::Client near{server.url()};
    checkNoneIsGrantedTwice(far, near, keys, lease);
  }
  SECTION("in a cluster, through a transport that blocks") {
    RedisCluster cluster;
    redis::Client client{cluster.nodes[0].url()};
    HookedTransport slow{client, [&](auto /*command*/) { std::this_thread::sleep_for(roundTrip); }};
    checkNoneIsGrantedTwice(slow, client, keys, lease);
  }
}

TEST_CASE("the many leases of one key are renewed in several short calls") {
  RedisServer server;
  redis::Client client{server.url()};
  std::atomic<int> renewed{0};
  std::atomic<int> longCalls{0};
  HookedTransport counting{client, [&](HookedTransport::Command command) {
                             const auto leases =
                                 std::ranges::count_if(command, [](auto word) { return word[0] == '+'; });
                             renewed += static_cast<int>(leases);
                             longCalls += leases > 200 ? 1 : 0;
                           }};
  CauseLog log;
  const redis::ConcurrencyLimiter limiter{counting, 500, log.options(1s)};
  std::vector<Permit> permits(500);
  forEachAtOnce(500, [&](std::size_t i) { permits[i] = limiter.tryAcquire(); });
  renewed = 0;
  CHECK(eventually([&] { return renewed >= 1000; }));
  CHECK(longCalls == 0);
  CHECK(eventually([&] { return limiter.inFlight() == 500; }));
}

TEST_CASE("a renewal that comes after the end of its lease is reported") {
  RedisServer server;
  redis::Client client{server.url()};
  HookedTransport late{client, [](HookedTransport::Command command) {
                         if (HookedTransport::renews(command)) std::this_thread::sleep_for(200ms);
                       }};
  CauseLog log;
  const redis::ConcurrencyLimiter limiter{late, 1, log.options(150ms)};
  const Permit permit = limiter.tryAcquire();
  CHECK(eventually([&] { return !log.text().empty(); }, 5s));
  CHECK_THAT(log.text(), mentions("leases were renewed too late (1 of them)"));
}

TEST_CASE("a renewal that crosses a release does not keep the place") {
  RedisServer server;
  redis::Client client{server.url()};
  std::promise<Permit*> given;
  std::atomic<bool> hasCrossed{false};
  std::atomic<int> releases{0};
  HookedTransport crossing{client, [&](HookedTransport::Command command) {
                             releases += command.back().starts_with('-') ? 1 : 0;
                             if (HookedTransport::renews(command) && !hasCrossed.exchange(true)) {
                               given.get_future().get()->release();
                             }
                           }};
  CauseLog log;
  const redis::ConcurrencyLimiter limiter{crossing, 1, log.options(600ms)};
  Permit permit = limiter.tryAcquire();
  given.set_value(&permit);
  CHECK(eventually([&] { return releases == 2; }));
  CHECK(eventually([&] { return limiter.inFlight() == 0; }));
}
