// One thread keeps 200 requests in flight through `checkAsync`, with Redis 20 ms away. Run it with bench/check-async.

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <ratekit/http/middleware.hpp>

#include "support/delaying_relay.hpp"
#include "support/redis_server.hpp"

using namespace ratekit;
using namespace std::chrono_literals;

namespace {

using Clock = std::chrono::steady_clock;

constexpr int inFlight = 200;
constexpr auto roundTrip = 20ms;
constexpr auto runLength = 5s;

/// The server's one thread.
class Loop {
 public:
  void post(std::function<void()> task) {
    const std::lock_guard lock{mutex_};
    tasks_.push_back(std::move(task));
    posted_.notify_one();
  }

  void runOne() {
    std::unique_lock lock{mutex_};
    posted_.wait(lock, [this] { return !tasks_.empty(); });
    const std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }

 private:
  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::function<void()>> tasks_;
};

/// Prints a row of the table. False if any request was refused, since those would cost less.
bool measure(const char* title, const http::Middleware& limits) {
  limits.check({.path = "/api"}).finish(200);  // connects, and loads the scripts
  Loop loop;
  int callers = inFlight;
  int served = 0;
  int refused = 0;
  const Clock::time_point start = Clock::now();
  const std::function<void()> request = [&] {
    limits.checkAsync({.path = "/api", .peer = "192.0.2.1"}, [&](http::Verdict given) {
      loop.post([&, verdict = std::move(given)] {
        ++(verdict ? served : refused);
        verdict.finishAsync(200);
        Clock::now() < start + runLength ? request() : void(--callers);
      });
    });
  };

  // Each is timed from its arrival, so its wait for the loop counts.
  std::vector<double> micros;
  bool isProbing = true;
  std::thread prober{[&] {
    for (; Clock::now() < start + runLength; std::this_thread::sleep_for(1ms)) {
      loop.post([&, arrival = Clock::now()] {
        limits.checkAsync({.path = "/health"}, [&](const http::Verdict& /*verdict*/) {
          micros.push_back(std::chrono::duration<double, std::micro>{Clock::now() - arrival}.count());
        });
      });
    }
    loop.post([&] { isProbing = false; });
  }};

  for (int i = 0; i < inFlight; ++i) request();
  while (callers > 0 || isProbing) loop.runOne();
  const double rate = served / std::chrono::duration<double>{Clock::now() - start}.count();
  prober.join();

  const double ideal = inFlight / std::chrono::duration<double>{roundTrip}.count();
  std::sort(micros.begin(), micros.end());
  std::printf("| %s | %.0f | %.0f%% | %.0f µs | %.0f µs |\n", title, rate, 100 * rate / ideal,
              micros[micros.size() / 2], micros[micros.size() * 99 / 100]);
  if (refused > 0) std::fprintf(stderr, "%d requests were refused, so that row is void\n", refused);
  return refused == 0;
}

}  // namespace

int main() {
  const RedisServer server;
  const DelayingRelay relay{std::stoi(server.port()), roundTrip};
  redis::Client client{relay.url()};
  const http::Rule rate{
      .name = "rate", .path = "/api", .limiter = redis::Limiter{client, Policy::parse("1000000000/s"), patient()}};
  const redis::ConcurrencyLimiter leases{
      client, 2 * inFlight, {.name = "t", .onFailure = redis::OnFailure::Closed, .timeout = 20s}};
  const http::Rule places{.name = "places", .path = "/api", .limiter = leases};

  std::puts("| Rules in Redis | Requests a second | Of the ideal | A route without rules, median | 99th percentile |");
  std::puts("|---|--:|--:|--:|--:|");
  const bool isValid = measure("a rate", http::Middleware{rate}) &&
                       measure("a rate, and work in flight", http::Middleware{{rate, places}});
  return isValid ? 0 : 1;
}
