#include <benchmark/benchmark.h>

#include <string>

#include <ratekit/redis.hpp>

#include "harness.hpp"
#include "support/redis_server.hpp"

using namespace ratekit;
using namespace std::chrono_literals;

namespace {

const char* const deepBucket = "1/s capacity=1000000000";

RedisServer& server() {
  static RedisServer instance;
  return instance;
}

void plainIncr(benchmark::State& state) {
  const std::unique_ptr<redisContext, decltype(&redisFree)> context{
      redisConnect("127.0.0.1", std::stoi(server().port())), &redisFree};
  onThreads(state, 1, 10'000,
            [&](std::int64_t /*call*/) { freeReplyObject(redisCommand(context.get(), "INCR counter")); });
}

void callers(benchmark::State& state, const char* policy) {
  redis::Client client{server().url()};
  const redis::Limiter limiter{client, Policy::parse(policy), patient()};
  limiter.reset("k");
  onThreads(state, state.range(), state.range() == 1 ? 10'000 : 40'000, [&](std::int64_t /*call*/) {
    if (!limiter.consume("k")) std::abort();
  });
}

void rememberedFlood(benchmark::State& state) {
  redis::Client client{server().url()};
  redis::Options options = patient();
  options.rememberRefusals = true;
  const redis::Limiter limiter{client, Policy::parse("1/h"), options};
  limiter.consume("k");
  onThreads(state, 1, 1'000'000, [&](std::int64_t /*call*/) { benchmark::DoNotOptimize(limiter.consume("k")); });
}

/// The same script and arguments from `redis-benchmark`. Arguments: connections, and commands in flight on each.
void redisBenchmark(benchmark::State& state) {
  const redis::detail::Script& script = redis::detail::limitScript();
  server()({"SCRIPT", "LOAD", script.source});
  std::string csv;
  for ([[maybe_unused]] auto _ : state) {
    csv = shell("redis-benchmark --csv -n 40000 -h 127.0.0.1 -p " + server().port() + " -c " +
                std::to_string(state.range(0)) + " -P " + std::to_string(state.range(1)) + " EVALSHA " + script.sha +
                " 1 k token-bucket 1000000000 1000000 1")
              .output;
  }
  const std::size_t start = csv.find("\",\"", csv.find("EVALSHA"));
  if (start == std::string::npos) return state.SkipWithError("redis-benchmark gave no figure");
  state.counters["items_per_second"] = std::stod(csv.substr(start + 3));
}

/// The slowest call while the server is frozen, and how long after its thaw the limiter is back.
void outage(benchmark::State& state) {
  using Clock = std::chrono::steady_clock;
  using Millis = std::chrono::duration<double, std::milli>;
  redis::Client client{server().url()};
  const redis::Limiter limiter{client,
                               Policy::parse(deepBucket),
                               {.onFailure = redis::OnFailure::Open, .timeout = 50ms, .onError = [](const auto&) {}}};
  const auto answers = [&] { return limiter.decide("k").reason != Reason::StoreDown; };
  Millis slowest{};
  for ([[maybe_unused]] auto _ : state) {
    eventually(answers);
    server().freeze();
    // The thaw comes at the worst moment: just after a probe has timed out.
    for (int timeouts = 0; timeouts < 5;) {
      const auto start = Clock::now();
      answers();
      const Millis took = Clock::now() - start;
      slowest = std::max(slowest, took);
      timeouts += took >= 50ms ? 1 : 0;
    }
    server().thaw();
    const auto thawed = Clock::now();
    eventually(answers);
    state.counters["recovery_ms"] = Millis{Clock::now() - thawed}.count();
  }
  state.counters["slowest_ms"] = slowest.count();
}

const bool registered = [] {
  add("redis/incr", plainIncr)->Iterations(1);
  add("redis/token-bucket", callers, deepBucket)->Arg(1)->Arg(64)->Iterations(1);
  add("redis/fixed-window", callers, "fixed-window 1000000000/s")->Arg(1)->Iterations(1);
  add("redis/sliding-counter", callers, "sliding-counter 1000000000/s")->Arg(1)->Iterations(1);
  add("redis/sliding-log", callers, "sliding-log 1000000000/100ms")->Arg(1)->Iterations(1);
  add("redis/outage", outage)->Iterations(1);
  add("redis/remembered", rememberedFlood)->Iterations(1);
  add("redis/redis-benchmark", redisBenchmark)->Args({64, 1})->Args({1, 64})->Iterations(1);
  return true;
}();

}  // namespace
