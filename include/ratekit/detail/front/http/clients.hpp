#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ratekit/detail/front/http/address.hpp>
#include <ratekit/http/request.hpp>

namespace ratekit::http::detail {

inline constexpr std::string_view forwardingHeader = "x-forwarded-for";

/// A block of addresses.
struct Network {
  Address member;
  int length;  // counted in IPv6 bits

  /// Reads "10.0.0.0/8", "2001:db8::/32" or one address.
  static Parsed<Network> parse(std::string_view typed) {
    if (typed.size() > maxTextBytes) return tooLong("the trusted proxy", typed);
    const std::string text = tidy(typed);
    std::string_view suffix = text;
    const std::string_view host = takeUntil(suffix, '/');
    const auto address = Address::parse(host);
    const int offset = std::count(host.begin(), host.end(), ':') < 2 ? Address::v4Offset : 0;
    const auto bits = host.size() == text.size() ? Address::bits - offset : toInteger<int>(trim(suffix)).value_or(-1);
    if (!address || bits < 0 || bits > Address::bits - offset) {
      return parseError("the trusted proxy ", quote(text),
                        " is no address or block such as 10.0.0.0/8 or 2001:db8::/32");
    }
    return Network{*address, offset + bits};
  }

  [[nodiscard]] bool contains(const Address& address) const noexcept { return address.sharesPrefix(member, length); }
};

/// Tells who sent a request.
class Clients {
 public:
  Clients(const std::vector<std::string>& trustedProxies, int ipv6Prefix)
      : ipv6Prefix_{static_cast<int>(checkedCount("ipv6Prefix", ipv6Prefix, Address::bits))} {
    for (const std::string& proxy : trustedProxies) trusted_.push_back(Network::parse(proxy).value());
  }

  /// "203.0.113.7" or "2001:db8:1:2::/64". Peers without an IP address share the key "unknown".
  [[nodiscard]] std::string keyOf(const Request& request) const {
    const std::optional<Address> peer = Address::parse(request.peer);
    if (!peer) return "unknown";
    const Address client = isTrusted(*peer) ? forwardedFor(*peer, request.headers) : *peer;
    if (client.isV4() || ipv6Prefix_ == Address::bits) return client.toString();
    return client.prefix(ipv6Prefix_).toString().append("/").append(std::to_string(ipv6Prefix_));
  }

 private:
  [[nodiscard]] bool isTrusted(const Address& address) const noexcept {
    return std::any_of(trusted_.begin(), trusted_.end(), [&](const Network& block) { return block.contains(address); });
  }

  /// Each proxy appends its own peer, so only entries to the right of the first stranger can be believed. Where one is
  /// unreadable, the proxy that wrote it stands for the client.
  [[nodiscard]] Address forwardedFor(Address hop, std::span<const HeaderView> headers) const {
    for (std::size_t i = headers.size(); i-- > 0;) {
      std::string_view list = equalsIgnoringCase(headers[i].name, forwardingHeader) ? headers[i].value : "";
      while (!list.empty()) {
        const std::size_t start = list.rfind(',') + 1;  // 0 if there is none
        const std::string_view entry = trim(list.substr(start));
        list = list.substr(0, most(start, 1) - 1);
        if (entry.empty()) continue;
        const std::optional<Address> address = Address::parse(entry);
        if (!address || !isTrusted(*address)) return address.value_or(hop);
        hop = *address;
      }
    }
    return hop;
  }

  std::vector<Network> trusted_;
  int ipv6Prefix_;
};

}  // namespace ratekit::http::detail
