#include <benchmark/benchmark.h>
#include <malloc.h>
#include <tbb/concurrent_hash_map.h>

#include <array>
#include <cstring>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include <ratekit/ratekit.hpp>

#include "baselines.hpp"
#include "harness.hpp"

using namespace ratekit;
using namespace std::chrono_literals;

namespace {

// A bucket so deep and so slow that every key is admitted and none comes to rest.
constexpr std::int64_t depth = 1'000'000'000;

std::uint64_t scramble(std::uint64_t i) {
  i = (i ^ (i >> 31U)) * 0xD6E8'FEB8'6659'FD93;
  i = (i ^ (i >> 32U)) * 0xD6E8'FEB8'6659'FD93;
  return i ^ (i >> 32U);
}

// Keys are computed from their index, so that fetching one costs no cache miss of its own.
struct RandomNumber {
  using Key = std::uint64_t;
  Key operator()(std::uint64_t i) const { return scramble(i); }
};

struct HighBits {
  using Key = std::uint64_t;
  Key operator()(std::uint64_t i) const { return i << 40U; }
};

/// `size` bytes that differ in their last eight: random ones, or a counter.
template <std::size_t size, bool random = true>
struct Text {
  using Key = std::string;
  const Key& operator()(std::uint64_t i) const {
    thread_local Key key(size, 'k');
    const std::uint64_t tail = random ? scramble(i) : i << 40U;
    std::memcpy(&key[size - sizeof tail], &tail, sizeof tail);
    return key;
  }
};

template <class Key>
struct Ours {
  KeyedLimiter<Key> limiter{Policy::tokenBucket(depth, perDay(1)), {.maxKeys = 20'000'000}};
  bool consume(const Key& key) { return limiter.consume(key); }
};

template <class Key>
struct MutexMap {
  std::mutex mutex;
  std::unordered_map<Key, DoubleBucket> buckets;
  bool consume(const Key& key) {
    const std::int64_t now = steadyNanos();
    const std::lock_guard lock{mutex};
    return buckets.try_emplace(key, DoubleBucket{depth, now}).first->second.consume(depth, 1e-14, now);
  }
};

template <class Key>
struct TbbMap {
  using Map = tbb::concurrent_hash_map<Key, DoubleBucket, tbb::tbb_hash_compare<Key>,
                                       std::allocator<std::pair<const Key, DoubleBucket>>>;
  Map buckets;
  bool consume(const Key& key) {
    const std::int64_t now = steadyNanos();
    typename Map::accessor entry;
    if (buckets.insert(entry, key)) entry->second = {depth, now};
    return entry->second.consume(depth, 1e-14, now);
  }
};

double heapBytes() {
  const auto heap = mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd);
}

/// Arguments: keys, threads. A table is filled once and kept for the runs that follow it.
template <template <class> class Table, class Keys>
void lookup(benchmark::State& state) {
  struct Filled {
    Table<typename Keys::Key> table;
    std::uint64_t size = 0;
    double bytes = 0;
  };
  static std::unordered_map<std::uint64_t, Filled> tables;
  const auto keys = static_cast<std::uint64_t>(state.range(0));
  const double before = heapBytes();
  Filled& filled = tables[keys];
  if (filled.size == 0) {
    for (; filled.size < keys; ++filled.size) filled.table.consume(Keys{}(filled.size));
    filled.bytes = heapBytes() - before;
  }
  const auto salt = static_cast<std::uint64_t>(steadyNanos());
  onThreads(state, state.range(1), 1'000'000, [&](std::int64_t call) {
    const std::uint64_t index = (scramble(salt + static_cast<std::uint64_t>(call)) >> 32U) * keys >> 32U;
    benchmark::DoNotOptimize(filled.table.consume(Keys{}(index)));
  });
  state.counters["bytes_per_key"] = filled.bytes / static_cast<double>(keys);
}

/// The slowest call while a million keys come, and then while they are forgotten.
template <class Keys>
void slowestCall(benchmark::State& state) {
  std::int64_t slowest = 0;
  for ([[maybe_unused]] auto _ : state) {
    KeyedLimiter<typename Keys::Key, ManualClock> limiter{Policy::parse("10/s")};
    const auto timed = [&](std::uint64_t i) {
      const std::int64_t start = steadyNanos();
      limiter.consume(Keys{}(i));
      slowest = std::max(slowest, steadyNanos() - start);
    };
    for (std::uint64_t i = 0; i < 1'000'000; ++i) timed(i);
    limiter.clock().advance(1s);
    while (limiter.size() > 1) timed(0);
  }
  state.counters["slowest_us"] = static_cast<double>(slowest) / 1e3;
}

/// Every call brings a new key to a table that is full.
void flood(benchmark::State& state) {
  KeyedLimiter<std::uint64_t> limiter{Policy::parse("10/day"), {.maxKeys = static_cast<std::size_t>(state.range())}};
  std::uint64_t key = 0;
  while (limiter.evictions() == 0) limiter.consume(++key);
  for ([[maybe_unused]] auto _ : state) benchmark::DoNotOptimize(limiter.consume(++key));
}

void together(benchmark::State& state) {
  TokenBucket site{depth, perSecond(depth)};
  Ours<std::string> perUser;
  for ([[maybe_unused]] auto _ : state)
    benchmark::DoNotOptimize(decideAll(need(site), need(perUser.limiter, "alice")).allowed);
}

/// One keyed `decide`, beside `together`.
void alone(benchmark::State& state) {
  Ours<std::string> perUser;
  for ([[maybe_unused]] auto _ : state) benchmark::DoNotOptimize(perUser.limiter.decide("alice"));
}

/// `consumeEach` on 32 of a million keys.
void batches(benchmark::State& state) {
  constexpr std::uint64_t keys = 1'000'000;
  static Ours<std::uint64_t> table;
  for (std::uint64_t i = table.limiter.size(); i < keys; ++i) table.consume(RandomNumber{}(i));
  std::array<std::uint64_t, 32> batch{};
  std::array<bool, 32> admitted{};
  auto call = static_cast<std::uint64_t>(steadyNanos());
  for ([[maybe_unused]] auto _ : state) {
    for (std::uint64_t& key : batch) key = RandomNumber{}((scramble(++call) >> 32U) * keys >> 32U);
    benchmark::DoNotOptimize(table.limiter.consumeEach(batch, admitted));
  }
  state.SetItemsProcessed(state.iterations() * std::ssize(batch));
}

/// `decide` on 10,000 keys. Each call brings the plan that `planOf(key)` gives, if it gives one.
void plans(benchmark::State& state, std::optional<Policy> (*planOf)(std::int64_t)) {
  KeyedLimiter<std::uint64_t, std::chrono::system_clock> limiter{Policy::tokenBucket(depth, perDay(1))};
  std::vector<std::optional<Policy>> byKey;
  for (std::int64_t key = 0; key < 10'000; ++key) byKey.push_back(planOf(key));
  std::uint64_t call = 0;
  for ([[maybe_unused]] auto _ : state) {
    const std::uint64_t key = scramble(++call) % 10'000;
    const std::optional<Policy>& plan = byKey[key];
    benchmark::DoNotOptimize(plan ? limiter.with(*plan).decide(key) : limiter.decide(key));
  }
}

void addPlans(const std::string& name, std::optional<Policy> (*planOf)(std::int64_t)) {
  add("plan/" + name, plans, planOf)->Iterations(1'000'000);
}

template <class Keys>
void addLookups(const std::string& name) {
  const std::vector<std::vector<std::int64_t>> sizesAndThreads{{10'000, 1'000'000, 10'000'000}, {1, 2}};
  add("keyed/" + name + "/ratekit", lookup<Ours, Keys>)->ArgsProduct(sizesAndThreads)->Iterations(1);
  add("keyed/" + name + "/mutex", lookup<MutexMap, Keys>)->ArgsProduct(sizesAndThreads)->Iterations(1);
  add("keyed/" + name + "/tbb", lookup<TbbMap, Keys>)->ArgsProduct(sizesAndThreads)->Iterations(1);
  add("slowest/" + name, slowestCall<Keys>)->Iterations(1);
}

const bool registered = [] {
  addClock();
  addLookups<RandomNumber>("uint64");
  addLookups<Text<16>>("string16");
  add("keyed/highBits/ratekit", lookup<Ours, HighBits>)->Args({1'000'000, 1})->Iterations(1);
  add("keyed/string100/ratekit", lookup<Ours, Text<100>>)->Args({1'000'000, 1})->Iterations(1);
  add("keyed/counter100/ratekit", lookup<Ours, Text<100, false>>)->Args({1'000'000, 1})->Iterations(1);
  add("flood", flood)->Arg(1000)->Arg(1'000'000)->Iterations(500'000);
  add("decideAll", together);
  add("decideOne", alone);
  add("consumeEach", batches)->Iterations(30'000);
  using Plan = std::optional<Policy>;
  addPlans("without", [](std::int64_t) { return Plan{}; });
  addPlans("with", [](std::int64_t) -> Plan { return Policy::tokenBucket(2 * depth, perDay(2)); });
  addPlans("period", [](std::int64_t) -> Plan { return Policy::tokenBucket(depth, perHour(1)); });
  addPlans("anchor", [](std::int64_t) -> Plan { return Policy::calendar(depth, Calendar::monthly()); });
  addPlans("anchors", [](std::int64_t key) -> Plan {
    return Policy::calendar(depth, Calendar::monthly().anchoredAt(std::chrono::sys_seconds{key * 200s}));
  });
  return true;
}();

}  // namespace
