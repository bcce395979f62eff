#pragma once

#include <benchmark/benchmark.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <thread>
#include <vector>

template <class... Args>
auto* add(const std::string& name, Args... args) {
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the library owns what is registered
  return benchmark::RegisterBenchmark(name.c_str(), args...)->UseRealTime();
}

/// Registers the unit that other figures are given in: one read of `steady_clock`.
inline void addClock() {
  std::thread{[] {}}.join();  // until a process has started a thread, glibc skips the atomic instructions of a mutex
  add("clock", [](benchmark::State& state) {
    for ([[maybe_unused]] auto _ : state) benchmark::DoNotOptimize(std::chrono::steady_clock::now());
  });
}

/// Shares `calls` of `call(index)` among threads, and reports calls per second until the last thread is done.
/// The library's own threads average their times, which flatters a run with more threads than cores.
template <class Call>
void onThreads(benchmark::State& state, std::int64_t threads, std::int64_t calls, Call call) {
  for ([[maybe_unused]] auto _ : state) {
    std::vector<std::thread> running;
    for (std::int64_t thread = 0; thread < threads; ++thread) {
      running.emplace_back([=, first = calls * thread / threads, end = calls * (thread + 1) / threads] {
        for (std::int64_t i = first; i < end; ++i) call(i);
      });
    }
    for (std::thread& thread : running) thread.join();
  }
  state.SetItemsProcessed(state.iterations() * calls);
}
