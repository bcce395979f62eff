#pragma once

#include <array>
#include <cstdint>
#include <fstream>
#include <string>

#if defined(_M_X64) && defined(_MSC_VER)
#include <intrin.h>
#elif defined(__x86_64__)
#include <cpuid.h>
#endif

// Reading the CPU's counter, and asking whether it ticks at one rate on all cores.

namespace ratekit::detail {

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

}  // namespace ratekit::detail
