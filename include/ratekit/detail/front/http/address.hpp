#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include <ratekit/detail/vocabulary/text.hpp>

#ifdef _WIN32
#include <ws2tcpip.h>
#else
#include <arpa/inet.h>
#endif

namespace ratekit::detail {

/// An IP address. IPv4 is held in its IPv6 form, ::ffff:a.b.c.d, so that both spellings are one value.
class Address {
 public:
  static constexpr int bits = 128;
  static constexpr int v4Offset = 96;

  /// Reads "1.2.3.4", "1.2.3.4:80", "::1", "[::1]:80" or "fe80::1%eth0". The port and the zone are dropped.
  static std::optional<Address> parse(std::string_view text) {
    const bool plain = std::all_of(text.begin(), text.end(), [](char c) { return isDigit(c) || c == '.'; });
    const std::string_view host = plain ? text : hostOf(trim(text));
    std::array<char, INET6_ADDRSTRLEN> terminated{};
    if (host.size() >= terminated.size() || (!plain && host.find('\0') != std::string_view::npos)) return std::nullopt;
    host.copy(terminated.data(), host.size());
    Address address;
    const bool v4 = plain || host.find(':') == std::string_view::npos;
    if (inet_pton(v4 ? AF_INET : AF_INET6, terminated.data(), &address.bytes_[v4 ? v4Offset / 8 : 0]) != 1)
      return std::nullopt;
    return address;
  }

  [[nodiscard]] bool isV4() const noexcept { return sharesPrefix(Address{}, v4Offset); }

  /// All but the first `length` bits cleared.
  [[nodiscard]] Address prefix(int length) const noexcept {
    Address masked = *this;
    for (std::uint8_t& byte : masked.bytes_) {
      byte &= static_cast<std::uint8_t>(0xFF00U >> std::clamp(length, 0, 8));
      length -= 8;
    }
    return masked;
  }

  /// Whether the first `length` bits are those of `other`.
  [[nodiscard]] bool sharesPrefix(const Address& other, int length) const noexcept {
    const auto whole = static_cast<std::size_t>(length / 8);
    return std::memcmp(bytes_.data(), other.bytes_.data(), whole) == 0 &&
           (length % 8 == 0 || (bytes_[whole] ^ other.bytes_[whole]) >> (8 - length % 8) == 0);
  }

  [[nodiscard]] std::string toString() const {
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (!isV4()) return inet_ntop(AF_INET6, bytes_.data(), text.data(), text.size());
    char* end = text.data();  // inet_ntop goes through sprintf, which would cost as much as the rest of a request
    for (std::size_t i = v4Offset / 8; i < bytes_.size(); ++i) {
      end = std::to_chars(end, end + 3, bytes_[i]).ptr;
      *end++ = '.';
    }
    return {text.data(), end - 1};
  }

  friend bool operator==(const Address&, const Address&) = default;

 private:
  /// Empty if what surrounds the host is no port.
  static std::string_view hostOf(std::string_view text) noexcept {
    std::string_view port;
    if (text.starts_with('[') && text.find(']') != std::string_view::npos) {
      port = text.substr(text.find(']') + 1);
      text = text.substr(1, text.find(']') - 1);
    } else if (text.find(':') != std::string_view::npos && text.find(':') == text.rfind(':')) {
      port = text.substr(text.find(':'));
      text = text.substr(0, text.find(':'));
    }
    if (!port.empty() && (port.front() != ':' || !toInteger<std::uint16_t>(port.substr(1)))) return {};
    return text.find(':') != std::string_view::npos ? text.substr(0, text.find('%')) : text;
  }

  std::array<std::uint8_t, 16> bytes_{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF};
};

}  // namespace ratekit::detail
