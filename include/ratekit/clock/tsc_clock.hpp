#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <fstream>
#include <string>
#include <thread>

#include <ratekit/clock/clock.hpp>
#include <ratekit/detail/vocabulary/wide.hpp>

#if defined(_M_X64) && defined(_MSC_VER)
#include <intrin.h>
#elif defined(__x86_64__)
#include <cpuid.h>
#endif

namespace ratekit {

namespace detail {

#if defined(_M_X64) && defined(_MSC_VER)
inline std::uint64_t readCounter() noexcept { return __rdtsc(); }
inline bool counterIsSteady() {
  std::array<int, 4> registers{};
  __cpuid(registers.data(), static_cast<int>(0x8000'0007));
  return (registers[3] & 0x100) != 0;
}
#elif defined(__x86_64__)
inline std::uint64_t readCounter() noexcept { return __builtin_ia32_rdtsc(); }
inline bool counterIsSteady() {
  unsigned unused = 0;
  unsigned features = 0;
  const bool invariant =
      __get_cpuid(0x8000'0007, &unused, &unused, &unused, &features) != 0 && (features & 0x100U) != 0;
  // Linux withdraws the counter from this list when it finds that the cores disagree.
  std::ifstream sources{"/sys/devices/system/clocksource/clocksource0/available_clocksource"};
  std::string names;
  return invariant && (!std::getline(sources, names) || names.find("tsc") != std::string::npos);
}
#elif defined(__aarch64__) && defined(__GNUC__)
inline std::uint64_t readCounter() noexcept {
  std::uint64_t ticks = 0;
  __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
}
inline bool counterIsSteady() { return true; }
#else
inline std::uint64_t readCounter() noexcept { return 0; }
inline bool counterIsSteady() { return false; }
#endif

/// The line that maps counter ticks to `steady_clock`'s time.
struct CounterScale {
  static constexpr int fractionBits = 40;

  std::uint64_t ticks = 0;
  Time time = 0;
  std::uint64_t nanosPerTick = 0;  // fixed point; 0 if the counter cannot be trusted

  /// Both clocks at one instant: the tightest of several tries, since any one may be interrupted.
  static CounterScale sample() noexcept {
    CounterScale best;
    std::uint64_t narrowest = UINT64_MAX;
    for (int i = 0; i < 64; ++i) {
      const std::uint64_t first = readCounter();
      const Time now = toTime(std::chrono::steady_clock::now());
      const std::uint64_t width = readCounter() - first;
      if (width < narrowest) {
        narrowest = width;
        best = {first + width / 2, now};
      }
    }
    return best;
  }

  RATEKIT_DETAIL_NOINLINE static CounterScale calibrate() {
    if (!counterIsSteady()) return {};
    const CounterScale start = sample();
    std::this_thread::sleep_for(std::chrono::milliseconds{10});
    const CounterScale end = sample();
    if (end.ticks <= start.ticks) return {};
    const Wide nanos = product(end.time - start.time, std::uint64_t{1} << fractionBits);
    const auto slope = divide(nanos, static_cast<std::int64_t>(end.ticks - start.ticks)).whole;
    return {start.ticks, start.time, static_cast<std::uint64_t>(slope)};
  }
};

}  // namespace detail

/// The CPU's counter as a clock: cheaper to read than `steady_clock`, from which it drifts slightly.
/// The first use takes about 10 ms to calibrate. Where the counter cannot be trusted, this is `steady_clock`.
class TscClock {
 public:
  using duration = std::chrono::nanoseconds;
  using rep = duration::rep;
  using period = duration::period;
  using time_point = detail::SteadyTime;
  static constexpr bool is_steady = true;  // NOLINT(readability-identifier-naming)

  static time_point now() {
    const detail::CounterScale& line = scale();
    if (line.nanosPerTick == 0) return std::chrono::steady_clock::now();
    constexpr int shift = detail::CounterScale::fractionBits;
    const detail::Wide nanos = detail::product(detail::readCounter() - line.ticks, line.nanosPerTick);
    return time_point{duration{line.time + static_cast<rep>((nanos.high << (64 - shift)) | (nanos.low >> shift))}};
  }

  /// False where `now()` reads `steady_clock` instead.
  static bool usesCounter() { return scale().nanosPerTick != 0; }

 private:
  static const detail::CounterScale& scale() {
    static const detail::CounterScale line = detail::CounterScale::calibrate();
    return line;
  }
};

}  // namespace ratekit
