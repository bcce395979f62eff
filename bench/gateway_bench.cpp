// What a gateway asks of Redis: several rules in one call, many calls in flight, and a hot key.

#include <benchmark/benchmark.h>

#include <functional>
#include <string>
#include <vector>

#include <boost/asio/io_context.hpp>

#include <ratekit/http/beast.hpp>

#include "harness.hpp"
#include "support/delaying_relay.hpp"
#include "support/redis_server.hpp"

using namespace ratekit;
using namespace std::chrono_literals;

namespace {

const Policy deep = Policy::parse("1000000000/s");

http::Middleware rulesIn(redis::Client& client, std::int64_t count) {
  std::vector<http::Rule> rules;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::string name = std::to_string(i);
    rules.push_back({.name = name, .limiter = redis::Limiter{client, deep, patient(name)}});
  }
  return http::Middleware{rules};
}

void oneCaller(benchmark::State& state) {
  RedisServer server;
  redis::Client client{server.url()};
  const http::Middleware limits = rulesIn(client, state.range());
  onThreads(state, 1, 3000, [&](std::int64_t /*call*/) { benchmark::DoNotOptimize(limits.check({}).allowed); });
}

/// One thread keeps this many requests of three rules in flight, over a link that adds 20 ms.
void farAway(benchmark::State& state) {
  RedisServer server;
  const DelayingRelay relay{std::stoi(server.port()), 20ms};
  redis::Client client{relay.url()};
  const http::Middleware limits = rulesIn(client, 3);
  benchmark::DoNotOptimize(limits.check({}).allowed);  // connects, and loads the script
  boost::asio::io_context io;
  boost::asio::ip::tcp::socket socket{io};
  const boost::beast::http::request_header<> header;
  const std::int64_t requests = 30 * state.range();
  std::int64_t started = 0;
  std::function<void()> next = [&] {
    if (started++ < requests) http::asyncAdmit(limits, header, socket, [&](auto, const http::Verdict&) { next(); });
  };
  for ([[maybe_unused]] auto _ : state) {
    for (std::int64_t i = 0; i < state.range(); ++i) next();
    io.run();
  }
  state.SetItemsProcessed(requests);
}

void hotKey(benchmark::State& state) {
  RedisServer server;
  redis::Client client{server.url()};
  redis::Options options = patient();
  options.prepay = state.range();
  const redis::Limiter limiter{client, deep, options};
  onThreads(state, 1, state.range() == 0 ? 3000 : 500'000,
            [&](std::int64_t /*call*/) { benchmark::DoNotOptimize(limiter.consume("k")); });
}

const bool registered = [] {
  add("rules", oneCaller)->Arg(1)->Arg(3)->Iterations(1);
  add("far", farAway)->Arg(1)->Arg(200)->Iterations(1);
  add("prepay", hotKey)->Arg(0)->Arg(1000)->Iterations(1);
  return true;
}();

}  // namespace
