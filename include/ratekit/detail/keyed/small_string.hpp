#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <string_view>
#include <utility>

#include <ratekit/version.hpp>

namespace ratekit::detail {

/// A stored key. It holds 23 bytes in place where std::string holds 15, which saves most keys a cache miss.
class SmallString {
 public:
  explicit SmallString(std::string_view text) {
    if (text.size() <= inPlace) {
      text.copy(bytes_.data(), text.size());
      size_ = static_cast<unsigned char>(text.size());
    } else {
      const Heap block{new char[text.size()], text.size()};
      text.copy(block.data, block.size);
      std::memcpy(bytes_.data(), &block, sizeof block);
      size_ = onHeap;
    }
  }
  SmallString(const SmallString& other) : SmallString{std::string_view{other}} {}
  SmallString(SmallString&& other) noexcept : bytes_{other.bytes_}, size_{std::exchange(other.size_, 0)} {}
  SmallString& operator=(const SmallString&) = delete;
  ~SmallString() {
    if (size_ == onHeap) delete[] heap().data;
  }

  operator std::string_view() const noexcept {  // NOLINT(google-explicit-constructor)
    return size_ == onHeap ? std::string_view{heap().data, heap().size} : std::string_view{bytes_.data(), size_};
  }

 private:
  struct Heap {
    char* data;
    std::size_t size;
  };

  static constexpr std::size_t inPlace = 23;
  static constexpr unsigned char onHeap = 255;

  [[nodiscard]] Heap heap() const noexcept {
    Heap block{};
    std::memcpy(&block, bytes_.data(), sizeof block);
    return block;
  }

  std::array<char, inPlace> bytes_{};
  unsigned char size_ = 0;
};

}  // namespace ratekit::detail
