#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace ratekit::detail {

template <std::size_t i>
constexpr void sha1Round(std::array<std::uint32_t, 5>& v, std::array<std::uint32_t, 16>& words) noexcept {
  std::uint32_t& word = words[i % 16];
  if (i >= 16) word = std::rotl(words[(i + 13) % 16] ^ words[(i + 8) % 16] ^ words[(i + 2) % 16] ^ word, 1);
  const std::uint32_t mixed = i < 20   ? ((v[1] & v[2]) | (~v[1] & v[3])) + 0x5A827999
                              : i < 40 ? (v[1] ^ v[2] ^ v[3]) + 0x6ED9EBA1
                              : i < 60 ? ((v[1] & v[2]) | (v[1] & v[3]) | (v[2] & v[3])) + 0x8F1BBCDC
                                       : (v[1] ^ v[2] ^ v[3]) + 0xCA62C1D6;
  v = {std::rotl(v[0], 5) + mixed + v[4] + word, v[0], std::rotl(v[1], 30), v[2], v[3]};
}

template <std::size_t... i>
constexpr void sha1Block(std::array<std::uint32_t, 5>& state, std::array<std::uint32_t, 16> words,
                         std::index_sequence<i...> /*rounds*/) noexcept {
  std::array<std::uint32_t, 5> v = state;
  (sha1Round<i>(v, words), ...);
  for (std::size_t j = 0; j < state.size(); ++j) state[j] += v[j];
}

/// SHA-1 (FIPS 180-4) in small hex digits. Redis names scripts by it, and neither hiredis nor the standard library has
/// it.
inline std::string sha1(std::string_view text) {
  std::array<std::uint32_t, 5> state{0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0};
  for (std::size_t start = 0; start < text.size() + 9; start += 64) {
    std::array<std::uint32_t, 16> words{};
    for (std::size_t i = start; i < start + 64 && i <= text.size(); ++i) {
      const std::uint32_t byte = i < text.size() ? static_cast<unsigned char>(text[i]) : 0x80U;
      words[i / 4 % 16] |= byte << (24 - i % 4 * 8);
    }
    if (start + 64 >= text.size() + 9) {
      words[14] = static_cast<std::uint32_t>(std::uint64_t{text.size()} >> 29U);
      words[15] = static_cast<std::uint32_t>(std::uint64_t{text.size()} << 3U);
    }
    sha1Block(state, words, std::make_index_sequence<80>{});
  }
  std::string hex(40, '0');
  for (std::size_t i = 0; i < hex.size(); ++i) hex[i] = "0123456789abcdef"[state[i / 8] >> (28 - i % 8 * 4) & 15U];
  return hex;
}

}  // namespace ratekit::detail
