#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include <ratekit/detail/store/redis/client/node.hpp>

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

/// Which node serves which key. Until a redirection shows that there is a cluster, that is the URL's. Thread-safe.
class SlotMap {
 public:
  explicit SlotMap(const Url& url) : login_{url.login}, seed_{url} {}

  Node& ownerOf(std::string_view key) {
    const std::lock_guard lock{mutex_};
    Node* owner = owners_.empty() ? nullptr : owners_[slotOf(key)];
    return owner != nullptr ? *owner : seed_;
  }

  /// The node in "MOVED 3999 host:6381", or null. A node that knows no name for the other gives only the port.
  Node* targetOf(std::string_view redirection, Node& sender) {
    takeUntil(redirection, ' ');
    takeUntil(redirection, ' ');
    const std::size_t colon = redirection.rfind(':');
    const auto port = toInteger<std::uint16_t>(redirection.substr(colon + 1));
    if (colon == std::string_view::npos || !port || *port == 0) return nullptr;
    return &nodeAt(redirection.substr(0, colon), *port, sender);
  }

  void assign(std::size_t first, std::size_t last, Node& node) {
    const std::lock_guard lock{mutex_};
    owners_.resize(slotCount);
    for (std::size_t slot = first; slot <= std::min(last, slotCount - 1); ++slot) owners_[slot] = &node;
  }

  /// Reads the whole map from `source`: [[first, last, [host, port, ...], replicas...], ...].
  void learnFrom(Node& source, Deadline deadline) {
    const std::array<std::string_view, 2> command{"CLUSTER", "SLOTS"};
    for (const Reply& range : source.call(encode(command), deadline).items) {
      if (range.items.size() < 3 || range.items[2].items.size() < 2) continue;
      const std::vector<Reply>& primary = range.items[2].items;
      if (primary[1].integer < 1 || primary[1].integer > UINT16_MAX) continue;
      assign(static_cast<std::size_t>(range.items[0].integer), static_cast<std::size_t>(range.items[1].integer),
             nodeAt(primary[0].text, static_cast<int>(primary[1].integer), source));
    }
  }

  /// Each time another node of the cluster than `failed`; null without a cluster.
  Node* someoneOtherThan(const Node& failed) {
    const std::lock_guard lock{mutex_};
    for (std::size_t tries = nodes_.size(); tries > 0; --tries) {
      Node& node = std::next(nodes_.begin(), static_cast<std::ptrdiff_t>(++turn_ % nodes_.size()))->second;
      if (&node != &failed) return &node;
    }
    return nodes_.empty() ? nullptr : &seed_;
  }

 private:
  Node& nodeAt(std::string_view host, int port, Node& sender) {
    const Endpoint endpoint{host.empty() || host == "?" ? sender.host() : std::string{host}, port};
    const std::lock_guard lock{mutex_};
    return nodes_.try_emplace(endpoint.toString(), Url{{endpoint}, login_, {}, {}}).first->second;
  }

  Login login_;
  Node seed_;
  std::mutex mutex_;
  std::map<std::string, Node> nodes_;
  std::vector<Node*> owners_;
  std::size_t turn_ = 0;
};

}  // namespace ratekit::redis::detail
