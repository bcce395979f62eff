#pragma once

#include <fcntl.h>
#include <hiredis/hiredis.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

#include <ratekit/detail/store/redis/client/poller.hpp>
#include <ratekit/detail/store/redis/client/url.hpp>
#include <ratekit/redis/transport.hpp>

namespace ratekit::redis::detail {

/// The bytes to and from one server: all of the client's socket I/O. One thread may send while another receives.
///
/// hiredis only connects. Its own I/O would raise SIGPIPE, and time each read, not the call.
class Stream {
 public:
  struct Transfer {
    std::size_t size = 0;  // 0 if the socket is not ready
    std::string error{};   // not empty if the stream has ended
  };

  /// Blocks for up to `timeout`; then see `connectError`. The host of `address` is numeric, or a path.
  Stream(const Endpoint& address, Deadline::duration timeout) {
    const auto micros = std::chrono::ceil<std::chrono::microseconds>(timeout).count();
    const timeval limit{static_cast<time_t>(micros / 1'000'000), static_cast<suseconds_t>(micros % 1'000'000)};
    context_.reset(address.port == 0 ? redisConnectUnixWithTimeout(address.host.c_str(), limit)
                                     : redisConnectWithTimeout(address.host.c_str(), address.port, limit));
    if (!connectError().empty()) return;
    fcntl(context_->fd, F_SETFD, FD_CLOEXEC);
    // Keep-alive finds a peer that vanished while we were idle, and stops a NAT from forgetting us.
    if (address.port != 0 && redisEnableKeepAlive(context_.get()) != REDIS_OK) context_->err = 0;
  }

  /// Empty if it is connected.
  [[nodiscard]] std::string connectError() const {
    if (!context_) return "out of memory";
    return context_->err != 0 ? context_->errstr : "";
  }

  /// Does not block.
  [[nodiscard]] Transfer send(std::string_view bytes) const {
    return transferOf(::send(context_->fd, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT));
  }

  /// Does not block.
  [[nodiscard]] Transfer receive(std::span<char> buffer) const {
    const ssize_t size = recv(context_->fd, buffer.data(), buffer.size(), MSG_DONTWAIT);
    return size == 0 ? Transfer{0, "the server closed the connection"} : transferOf(size);
  }

  /// What to poll for input, and for room if there is something to send.
  [[nodiscard]] pollfd interest(bool hasOutput) const {
    return {context_->fd, static_cast<short>(hasOutput ? POLLIN | POLLOUT : POLLIN), 0};
  }

  [[nodiscard]] bool hasInput() const {
    pollfd socket{context_->fd, POLLIN, 0};
    return pollFor({&socket, 1}, {});
  }

 private:
  static Transfer transferOf(ssize_t size) {
    if (size >= 0) return {static_cast<std::size_t>(size)};
    if (errno == EAGAIN || errno == EINTR) return {};
    return {0, std::generic_category().message(errno)};
  }

  std::unique_ptr<redisContext, decltype(&redisFree)> context_{nullptr, &redisFree};
};

}  // namespace ratekit::redis::detail
