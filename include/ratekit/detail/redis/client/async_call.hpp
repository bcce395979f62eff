#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <ratekit/detail/redis/client/routed_call.hpp>

namespace ratekit::redis::detail {

/// Drives a `RoutedCall` without ever waiting. For one thread at a time.
class AsyncCall {
 public:
  AsyncCall(SlotMap& slots, std::string_view key, std::span<const std::string_view> command, Deadline deadline,
            std::function<void(Reply)> done)
      : key_{key}, route_{slots, key_, command, deadline}, done_{std::move(done)} {}
  AsyncCall(const AsyncCall&) = delete;
  AsyncCall& operator=(const AsyncCall&) = delete;

  /// Goes as far as it can. True once the reply is final. Otherwise, call again when `poller` is woken, when
  /// `connection()` has been served, or at `deadline()`.
  bool advance(const std::shared_ptr<Poller>& poller, Deadline now) {
    try {
      while (hop_ || (hop_ = route_.next())) {
        std::optional<Exchange> exchange = tryExchange(poller, now);
        if (!exchange) return false;
        hop_.reset();
        dialWait_ = {};
        caller_ = nullptr;
        route_.onExchange(std::move(*exchange));
      }
    } catch (const std::exception& error) {  // no thread to dial on, for instance
      cancel(error.what());
    }
    return true;
  }

  /// Makes the reply final. It does not use the slot map, which may be gone.
  void cancel(std::string_view cause) {
    route_.cancel(caller_ ? connection_->cancel(*caller_, cause) : Reply::unsent(std::string{cause}));
  }

  void complete() { done_(route_.takeReply()); }

  /// Null while it waits for a dial.
  [[nodiscard]] const std::shared_ptr<Connection>& connection() const noexcept { return connection_; }
  [[nodiscard]] Deadline deadline() const { return hop_->deadline; }

 private:
  std::optional<Exchange> tryExchange(const std::shared_ptr<Poller>& poller, Deadline now) {
    if (!connection_) {
      std::optional<Dialed> dialed = hop_->node->tryConnect(dialWait_, hop_->deadline);
      if (!dialed) {
        dialWait_.dial->wakeAtEnd(poller);
        return std::nullopt;
      }
      if (!dialed->connection) return Exchange{Reply::unsent(std::move(dialed->error))};
      connection_ = std::move(dialed->connection);
      caller_ = connection_->submit(hop_->bytes, hop_->commands, poller);
    }
    std::optional<Reply> reply = now < hop_->deadline ? connection_->tryTake(*caller_) : connection_->expire(*caller_);
    if (!reply) return std::nullopt;
    return Exchange{std::move(*reply), std::move(connection_)};
  }

  std::string key_;
  RoutedCall route_;
  std::function<void(Reply)> done_;
  std::optional<RoutedCall::Hop> hop_;
  Node::DialWait dialWait_;
  std::shared_ptr<Connection> connection_;
  std::shared_ptr<Connection::Caller> caller_;
};

}  // namespace ratekit::redis::detail
