#pragma once

#include <cstddef>
#include <string_view>

namespace ratekit::redis::detail {

inline constexpr std::size_t slotCount = 16'384;

/// CRC-16/XMODEM of the key, or of its hash tag.
inline std::size_t slotOf(std::string_view key) noexcept {
  if (const std::size_t open = key.find('{'); open != std::string_view::npos) {
    const std::size_t close = key.find('}', open);
    if (close != std::string_view::npos && close > open + 1) key = key.substr(open + 1, close - open - 1);
  }
  unsigned crc = 0;
  for (const char c : key) {
    crc ^= unsigned{static_cast<unsigned char>(c)} << 8U;
    for (int bit = 0; bit < 8; ++bit) crc = (crc << 1U) ^ ((crc & 0x8000U) != 0 ? 0x1021U : 0U);
  }
  return crc % slotCount;
}

}  // namespace ratekit::redis::detail
