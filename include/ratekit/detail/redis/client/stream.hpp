#pragma once

#include <fcntl.h>
#include <hiredis/hiredis.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include <ratekit/detail/redis/client/fork_safety.hpp>
#include <ratekit/detail/redis/client/poller.hpp>
#include <ratekit/detail/redis/client/tls_session.hpp>
#include <ratekit/detail/redis/client/url.hpp>
#include <ratekit/redis/transport.hpp>

namespace ratekit::redis::detail {

/// The bytes to and from one server: all of the client's socket I/O. One thread may send while another receives.
///
/// hiredis only connects. Its own I/O would raise SIGPIPE, and time each read, not the call.
class Stream {
 public:
  // A Redis without TLS takes the handshake for the start of a command, and waits for the rest.
  static constexpr std::string_view noHandshake = "the TLS handshake is not answered; does the server speak TLS?";

  struct Transfer {
    std::size_t size = 0;  // 0 if the socket is not ready
    std::string error{};   // not empty if the stream has ended
  };

  struct Received {
    std::string_view bytes;  // until the next `receive`; none if the socket is not ready
    std::string error{};     // not empty if the stream ends after them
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

  /// Blocks for the handshake, up to `timeout`. Returns the error, or nothing.
  [[nodiscard]] std::string startTls(std::unique_ptr<TlsSession> session, Deadline::duration timeout) {
    tls_ = std::move(session);
    const Deadline deadline = Deadline::clock::now() + timeout;
    const auto shakeHands = [this](std::string_view input) {
      return guardedFromFork([&] { return tls_->shakeHands(input, encrypted_); });
    };
    std::string error = shakeHands({});
    while (error.empty() && !tls_->isEstablished()) {
      if (Deadline::clock::now() >= deadline) return std::string{noHandshake};
      error = sendEncrypted();
      pollfd socket = interest(false);
      pollFor({&socket, 1}, deadline - Deadline::clock::now());
      const Received received = receiveRaw();
      if (!received.bytes.empty()) error = shakeHands(received.bytes);
      if (!received.error.empty()) error = received.error + " during the TLS handshake";
    }
    // The handshake's last message, or the alert that tells the server why there is none.
    static_cast<void>(sendEncrypted());
    return error;
  }

  /// Does not block. What it counts as sent may leave at any time: with TLS, some of it can wait for a later `send`.
  [[nodiscard]] Transfer send(std::string_view bytes) {
    if (!tls_) return bytes.empty() ? Transfer{} : sendRaw(bytes);
    Transfer sent{0, sendEncrypted()};
    // A record at a time, so that commands behind a full socket can still be taken back.
    while (sent.error.empty() && encrypted_.empty() && sent.size < bytes.size()) {
      const std::string_view record = bytes.substr(sent.size, blockSize);
      sent.error = tls_->encrypt(record, encrypted_);
      if (!sent.error.empty()) break;
      sent.error = sendEncrypted();
      if (sent.error.empty()) sent.size += record.size();
    }
    return sent;
  }

  /// Does not block.
  [[nodiscard]] Received receive() {
    Received received = receiveRaw();
    if (!tls_ || received.bytes.empty()) return received;
    decrypted_.clear();
    std::string error = tls_->decrypt(received.bytes, decrypted_);
    return {decrypted_, std::move(error)};
  }

  /// What to poll for input, and for room if there is something to send. For the thread that sends.
  [[nodiscard]] pollfd interest(bool hasOutput) const {
    return {context_->fd, static_cast<short>(hasOutput || !encrypted_.empty() ? POLLIN | POLLOUT : POLLIN), 0};
  }

  [[nodiscard]] bool hasInput() const {
    pollfd socket{context_->fd, POLLIN, 0};
    return pollFor({&socket, 1}, {});
  }

 private:
  static constexpr std::size_t blockSize = 16'384;

  [[nodiscard]] Transfer sendRaw(std::string_view bytes) const {
    return transferOf(::send(context_->fd, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT));
  }

  Received receiveRaw() {
    const ssize_t size = recv(context_->fd, input_.data(), input_.size(), MSG_DONTWAIT);
    if (size == 0) return {{}, "the server closed the connection"};
    Transfer received = transferOf(size);
    return {{input_.data(), received.size}, std::move(received.error)};
  }

  /// The error, or nothing.
  std::string sendEncrypted() {
    if (encrypted_.empty()) return {};
    const Transfer sent = sendRaw(encrypted_);
    encrypted_.erase(0, sent.error.empty() ? sent.size : encrypted_.size());
    return sent.error;
  }

  static Transfer transferOf(ssize_t size) {
    if (size >= 0) return {static_cast<std::size_t>(size)};
    if (errno == EAGAIN || errno == EINTR) return {};
    return {0, std::generic_category().message(errno)};
  }

  std::unique_ptr<redisContext, decltype(&redisFree)> context_{nullptr, &redisFree};
  std::unique_ptr<TlsSession> tls_;
  std::string encrypted_;                // the sender's: what the socket had no room for
  std::array<char, blockSize> input_{};  // the receiver's
  std::string decrypted_;                // likewise
};

}  // namespace ratekit::redis::detail
