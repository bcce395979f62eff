#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace ratekit::detail {

/// The CRC-32 of zlib and Ethernet, over all bytes added so far.
class Crc32 {
 public:
  void add(std::string_view bytes) noexcept {
    static const Tables tables = makeTables();
    const auto* next = reinterpret_cast<const unsigned char*>(bytes.data());
    const unsigned char* const end = next + bytes.size();
    std::uint32_t crc = ~value_;
    for (; end - next >= 8; next += 8) {
      crc = tables[7][(crc ^ next[0]) & 255U] ^ tables[6][(crc >> 8U ^ next[1]) & 255U] ^
            tables[5][(crc >> 16U ^ next[2]) & 255U] ^ tables[4][crc >> 24U ^ next[3]] ^ tables[3][next[4]] ^
            tables[2][next[5]] ^ tables[1][next[6]] ^ tables[0][next[7]];
    }
    for (; next != end; ++next) crc = tables[0][(crc ^ *next) & 255U] ^ crc >> 8U;
    value_ = ~crc;
  }

  [[nodiscard]] std::uint32_t value() const noexcept { return value_; }

 private:
  /// Table k holds the effect of a byte that k zeros follow, so that eight bytes are looked up side by side.
  using Tables = std::array<std::array<std::uint32_t, 256>, 8>;

  static Tables makeTables() noexcept {
    Tables tables{};
    for (std::uint32_t byte = 0; byte < 256; ++byte) {
      std::uint32_t crc = byte;
      for (auto& table : tables) {
        for (int bit = 0; bit < 8; ++bit) crc = crc >> 1U ^ ((crc & 1U) != 0 ? 0xEDB8'8320U : 0U);
        table[byte] = crc;
      }
    }
    return tables;
  }

  std::uint32_t value_ = 0;
};

}  // namespace ratekit::detail
