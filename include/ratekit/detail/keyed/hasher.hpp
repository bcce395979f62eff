#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <random>
#include <string_view>

#include <ratekit/detail/keyed/key_types.hpp>
#include <ratekit/detail/vocabulary/wide.hpp>

namespace ratekit::detail {

/// A key with its hash.
template <KeyLike K>
struct Hashed {
  KeyView<K> key;
  std::uint64_t hash;
};

/// Callers choose their keys, so which keys collide must depend on a secret. Each hasher has its own.
class Hasher {
 public:
  Hasher() : first_{nextSecret()}, second_{nextSecret()} {}

  template <KeyLike K>
  [[nodiscard]] std::uint64_t hash(KeyView<K> key) const {
    if constexpr (StringKey<K>) {
      return hashBytes(key);
    } else if constexpr (NumberKey<K>) {
      return finish(static_cast<std::uint64_t>(key), 0);
    } else {
      return finish(std::hash<K>{}(key), 0);
    }
  }

 private:
  /// Every bit of a wide product's middle depends on every bit of both factors.
  static std::uint64_t fold(std::uint64_t a, std::uint64_t b) noexcept {
    const Wide mixed = product(a, b);
    return mixed.low ^ mixed.high;
  }

  RATEKIT_DETAIL_COLD static std::uint64_t nextSecret() {
    static std::atomic<std::uint64_t> state = [] {
      std::random_device device;
      return std::uniform_int_distribution<std::uint64_t>{}(device);
    }();
    const std::uint64_t step = state.fetch_add(golden, std::memory_order_relaxed);
    return fold(step, fold(step, golden));
  }

  template <class Word>
  static std::uint64_t load(const char* bytes) noexcept {
    Word word = 0;
    std::memcpy(&word, bytes, sizeof word);
    return word;
  }

  [[nodiscard]] std::uint64_t finish(std::uint64_t a, std::uint64_t b) const noexcept {
    return fold(fold(a ^ first_, b ^ second_) ^ first_, golden);
  }

  [[nodiscard]] std::uint64_t hashBytes(std::string_view text) const noexcept {
    const char* end = text.data() + text.size();
    std::uint64_t state = first_ * text.size();
    for (const char* block = text.data(); end - block > 16; block += 16) {
      state = fold(load<std::uint64_t>(block) ^ first_, load<std::uint64_t>(block + 8) ^ second_ ^ state);
    }
    // The last 16 bytes or fewer, as two words that may overlap.
    const char* tail = end - least(text.size(), 16);
    if (text.size() >= 8) return finish(load<std::uint64_t>(tail), load<std::uint64_t>(end - 8) ^ state);
    if (text.size() >= 4) return finish(load<std::uint32_t>(tail), load<std::uint32_t>(end - 4) ^ state);
    std::uint64_t bytes = 0;
    for (const char c : text) bytes = bytes << 8U | static_cast<unsigned char>(c);
    return finish(bytes, state);
  }

  static constexpr std::uint64_t golden = 0x9E37'79B9'7F4A'7C15;  // 2^64 over the golden ratio

  std::uint64_t first_;
  std::uint64_t second_;
};

/// A `Hasher` for a standard container.
template <KeyLike K>
struct KeyHash : Hasher {
  using is_transparent = void;
  std::size_t operator()(KeyView<K> key) const { return static_cast<std::size_t>(hash<K>(key)); }
};

}  // namespace ratekit::detail
