#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <ratekit/detail/front/http/address.hpp>
#include <ratekit/http/request.hpp>

namespace ratekit::http::detail {

inline constexpr std::string_view forwardingHeader = "x-forwarded-for";

/// Stands for a peer on a unix socket, in `Request::peer` and in `trustedProxies`.
inline constexpr std::string_view unixPeer = "unix";

/// nginx writes "unix:".
constexpr bool isUnixPeer(std::string_view peer) noexcept {
  if (peer.ends_with(':')) peer.remove_suffix(1);
  return equalsIgnoringCase(peer, unixPeer);
}

inline int checkedIpv6Prefix(int length) { return static_cast<int>(checkedCount("ipv6Prefix", length, Address::bits)); }

/// A block of addresses.
struct Network {
  Address first;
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
                        " is no address or block such as 10.0.0.0/8 or 2001:db8::/32, nor the word unix");
    }
    return Network{address->prefix(offset + bits), offset + bits};
  }

  [[nodiscard]] bool contains(const Address& address) const noexcept { return address.prefix(length) == first; }
};

/// Tells who sent a request.
class Clients {
 public:
  Clients(const std::vector<std::string>& trustedProxies, int ipv6Prefix) : ipv6Prefix_{checkedIpv6Prefix(ipv6Prefix)} {
    for (const std::string& proxy : trustedProxies) {
      if (isUnixPeer(tidy(proxy))) {
        trustsUnix_ = true;
      } else {
        trusted_.push_back(Network::parse(proxy).value());
      }
    }
  }

  /// "203.0.113.7" or "2001:db8:1:2::/64". Clients without an IP address share the key "unknown".
  [[nodiscard]] std::string keyOf(const Request& request) const {
    std::optional<Address> client = Address::parse(request.peer);
    if (isTrusted(request.peer, client)) followForwarding(client, request.headers);
    return client ? client->toKey(ipv6Prefix_) : "unknown";
  }

 private:
  /// `address` is what `peer` parses to.
  [[nodiscard]] bool isTrusted(std::string_view peer, const std::optional<Address>& address) const noexcept {
    if (!address) return trustsUnix_ && isUnixPeer(peer);
    return std::any_of(trusted_.begin(), trusted_.end(),
                       [&](const Network& block) { return block.contains(*address); });
  }

  /// Moves `client` from a trusted proxy to the one it speaks for. Each proxy appends its own peer, so the list can be
  /// believed from the right up to the first untrusted entry. Where one is unreadable, the proxy that wrote it stays.
  void followForwarding(std::optional<Address>& client, std::span<const HeaderView> headers) const {
    for (std::size_t i = headers.size(); i-- > 0;) {
      std::string_view list = equalsIgnoringCase(headers[i].name, forwardingHeader) ? headers[i].value : "";
      while (!list.empty()) {
        const std::size_t start = list.rfind(',') + 1;  // 0 if there is none
        const std::string_view entry = trim(list.substr(start));
        list = list.substr(0, most(start, 1) - 1);
        if (entry.empty()) continue;
        const std::optional<Address> address = Address::parse(entry);
        if (address) client = address;
        if (!isTrusted(entry, address)) return;
      }
    }
  }

  std::vector<Network> trusted_;
  bool trustsUnix_ = false;
  int ipv6Prefix_;
};

}  // namespace ratekit::http::detail
