// `save` and `load` of a million keys, and the slowest call that another thread makes meanwhile.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <atomic>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include <ratekit/keyed_limiter.hpp>

#include "baselines.hpp"
#include "harness.hpp"

using namespace ratekit;
using namespace std::chrono_literals;

namespace {

constexpr std::size_t keyCount = 1'000'000;

template <class Key>
const std::vector<Key>& allKeys() {
  static const std::vector<Key> keys = [] {
    std::vector<Key> made(keyCount);
    for (std::size_t i = 0; i < keyCount; ++i) {
      if constexpr (std::integral<Key>) {
        made[i] = i;
      } else {
        made[i] = "customer-" + std::to_string(1'000'000 + i);
      }
    }
    return made;
  }();
  return keys;
}

/// Times `work` beside a thread that calls `limiter` without a pause, and notes the slowest of those calls.
template <class Key>
void besideCalls(benchmark::State& state, KeyedLimiter<Key>& limiter, auto work) {
  const std::vector<Key>& keys = allKeys<Key>();
  std::atomic<bool> isDone{false};
  std::int64_t slowest = 0;
  std::thread caller{[&] {
    for (std::size_t i = 0; !isDone.load(std::memory_order_relaxed); ++i) {
      const std::int64_t start = steadyNanos();
      limiter.consume(keys[i % 10'000]);
      slowest = std::max(slowest, steadyNanos() - start);
    }
  }};
  for ([[maybe_unused]] auto _ : state) work();
  isDone = true;
  caller.join();
  state.counters["slowest_call_ms"] = static_cast<double>(slowest) / 1e6;
}

template <class Key>
void fill(KeyedLimiter<Key>& limiter) {
  for (const Key& key : allKeys<Key>()) limiter.consume(key, 10);
}

/// The baseline for the time: one `consume` for each key. The other thread calls another limiter, so its slowest call
/// is what the machine alone does to a busy thread.
template <class Key>
void baseline(benchmark::State& state, const Policy& policy) {
  KeyedLimiter<Key> limiter{policy};
  KeyedLimiter<Key> unrelated{policy};
  besideCalls(state, unrelated, [&] { fill(limiter); });
}

template <class Key>
void save(benchmark::State& state, const Policy& policy) {
  KeyedLimiter<Key> limiter{policy};
  fill(limiter);
  std::ostringstream out;
  besideCalls(state, limiter, [&] { limiter.save(out); });
  state.counters["bytes_per_key"] = static_cast<double>(out.tellp()) / keyCount;
}

template <class Key>
void load(benchmark::State& state, const Policy& policy) {
  std::stringstream stream;
  KeyedLimiter<Key> source{policy};
  fill(source);
  source.save(stream);
  KeyedLimiter<Key> limiter{policy, {.maxKeys = 2 * keyCount}};  // so that the other thread's keys evict none
  besideCalls(state, limiter, [&] { limiter.load(stream); });
}

template <class Key>
void addAll(const std::string& name, const char* policy) {
  const auto addOne = [&](const char* what, auto* run) {
    add(name + what, run, Policy::parse(policy))->Iterations(1)->Unit(benchmark::kMillisecond);
  };
  addOne("/baseline", &baseline<Key>);
  addOne("/save", &save<Key>);
  addOne("/load", &load<Key>);
}

const bool registered = [] {
  addAll<std::uint64_t>("bucket/integer", "100/day");
  addAll<std::string>("bucket/string", "100/day");
  addAll<std::string>("counter/string", "sliding-counter 100/day");
  addAll<std::string>("log/string", "sliding-log 100/day");
  return true;
}();

}  // namespace
