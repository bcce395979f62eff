#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <string_view>

#include <ratekit/detail/vocabulary/text.hpp>

/// Each target defines this, and calls `expect` on what must hold for any input.
void fuzz(std::string_view input);

inline void expect(bool holds, std::string_view claim) {
  if (holds) return;
  std::cerr << "does not hold: " << claim << '\n';
  std::abort();
}

inline void expectReadable(std::string_view error) {
  expect(error.starts_with("ratekit: ") && error.size() < 1000, "an error is short and says where it is from");
  expect(std::all_of(error.begin(), error.end(), ratekit::detail::isPrintable), "an error is one printable line");
}

// NOLINTNEXTLINE(readability-identifier-naming, misc-definitions-in-headers): libFuzzer's entry point
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
