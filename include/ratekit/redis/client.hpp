#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <ratekit/detail/store/redis/client/slot_map.hpp>
#include <ratekit/redis/transport.hpp>
#include <ratekit/token_bucket.hpp>

namespace ratekit::redis {

/// A connection to one Redis, a cluster, or a primary found through Sentinel. Thread-safe: concurrent calls share one
/// socket to each server, and its round trips. It connects on first use, and again whenever it must.
class Client final : public Transport {
 public:
  /// Throws `std::invalid_argument` unless `url` is one of
  ///   redis://[user]:password@host:6379/0         the login, port and database are optional
  ///   redis://node1:7000,node2:7000               any nodes of a cluster
  ///   redis+sentinel://s1:26379,s2/mymaster/0
  ///   unix:///run/redis.sock?db=0
  explicit Client(std::string_view url) : slots_{detail::UrlParser::parse(url).value()} {}
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client() override = default;

  Reply execute(std::string_view key, std::span<const std::string_view> command, Deadline deadline) override {
    const std::string bytes = detail::encode(command);
    detail::Node* node = &slots_.ownerOf(key);
    Reply reply = node->call(bytes, deadline);
    // A redirected command did not run, so it is safe to send on.
    for (int hops = 0; hops < maxHops && (reply.isError("MOVED") || reply.isError("ASK")); ++hops) {
      node = slots_.targetOf(reply.text, *node);
      if (node == nullptr) return reply;
      if (reply.isError("ASK")) {
        reply = node->call(detail::encode(std::array<std::string_view, 1>{"ASKING"}) + bytes, deadline, 2);
      } else {
        slots_.assign(detail::slotOf(key), detail::slotOf(key), *node);
        reply = node->call(bytes, deadline);
        refreshFrom(node, deadline);
      }
    }
    // A replica may have taken over, which later calls should know.
    if (reply.type == Reply::Type::Failure) refreshFrom(slots_.someoneOtherThan(*node), deadline);
    return reply;
  }

  [[nodiscard]] bool failsFast() const noexcept override { return true; }

 private:
  static constexpr int maxHops = 5;

  void refreshFrom(detail::Node* node, Deadline deadline) {
    const Deadline now = Deadline::clock::now();
    // With little time left, a healthy node would be blamed for the timeout.
    if (node != nullptr && deadline - now > std::chrono::milliseconds{2} && refreshes_.consume()) {
      slots_.learnFrom(*node, deadline);
    }
  }

  detail::SlotMap slots_;
  TokenBucket<> refreshes_{1, perSecond(5)};
};

}  // namespace ratekit::redis
