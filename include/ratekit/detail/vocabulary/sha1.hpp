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

inline constexpr std::size_t sha1Digits = 40;

/// Writes SHA-1 (FIPS 180-4) as `sha1Digits` small hex digits. Redis names scripts by it, and neither hiredis nor the
/// standard library has it.
inline void writeSha1(std::string_view text, char* digit) noexcept {
  std::array<std::uint32_t, 5> state{0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0};
  for (std::size_t start = 0; start < text.size() + 9; start += 64) {
    std::array<char, 65> block{};
    if (start <= text.size()) block[text.copy(block.data(), 64, start)] = '\x80';
    const auto byte = [&block](std::size_t i) { return std::uint32_t{static_cast<unsigned char>(block[i])}; };
    std::array<std::uint32_t, 16> words{};
    for (std::size_t i = 0; i < 64; i += 4)
      words[i / 4] = byte(i) << 24U | byte(i + 1) << 16U | byte(i + 2) << 8U | byte(i + 3);
    if (start + 64 >= text.size() + 9) {
      words[14] = static_cast<std::uint32_t>(std::uint64_t{text.size()} >> 29U);
      words[15] = static_cast<std::uint32_t>(std::uint64_t{text.size()} << 3U);
    }
    sha1Block(state, words, std::make_index_sequence<80>{});
  }
  for (const std::uint32_t word : state) {
    for (int shift = 28; shift >= 0; shift -= 4) *digit++ = "0123456789abcdef"[word >> shift & 15U];
  }
}

inline std::string sha1(std::string_view text) {
  std::string hex(sha1Digits, '0');
  writeSha1(text, hex.data());
  return hex;
}

}  // namespace ratekit::detail
