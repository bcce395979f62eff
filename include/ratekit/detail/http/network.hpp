#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

#include <ratekit/detail/http/address.hpp>

namespace ratekit::detail {

/// A block of addresses.
struct Network {
  Address first;
  int length;  // counted in IPv6 bits

  /// Reads "10.0.0.0/8", "2001:db8::/32" or one address. An error calls it `what`, and ends with `orElse`.
  RATEKIT_DETAIL_COLD static Parsed<Network> parse(std::string_view typed, std::string_view what = "the exempt client",
                                                   std::string_view orElse = "") {
    if (typed.size() > maxTextBytes) return tooLong(what, typed);
    const std::string text = tidy(typed);
    std::string_view suffix = text;
    const std::string_view host = takeUntil(suffix, '/');
    const auto address = Address::parse(host);
    const int offset = std::count(host.begin(), host.end(), ':') < 2 ? Address::v4Offset : 0;
    const auto bits = host.size() == text.size() ? Address::bits - offset : toInteger<int>(trim(suffix)).value_or(-1);
    if (!address || bits < 0 || bits > Address::bits - offset) {
      return parseError(what, " ", quote(text), " is no address or block such as 10.0.0.0/8 or 2001:db8::/32", orElse);
    }
    return Network{address->prefix(offset + bits), offset + bits};
  }

  /// IPv4 is held inside IPv6, but who writes "::/0" or "::1/10" does not mean all of IPv4 too.
  [[nodiscard]] bool contains(const Address& address) const noexcept {
    return address.isV4() == first.isV4() && address.prefix(length) == first;
  }
};

inline bool anyContains(std::span<const Network> blocks, const Address& address) noexcept {
  return std::any_of(blocks.begin(), blocks.end(), [&](const Network& block) { return block.contains(address); });
}

}  // namespace ratekit::detail
