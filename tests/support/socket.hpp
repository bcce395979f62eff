#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <random>
#include <string>
#include <string_view>

/// A blocking TCP socket on loopback.
class Socket {
 public:
  Socket() : Socket{::socket(AF_INET, SOCK_STREAM, 0)} {}
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket() { close(fd_); }

  bool listenOn(int port) const { return at(port, ::bind) && listen(fd_, 128) == 0; }
  /// On another address of loopback: 2 is 127.0.0.2.
  bool listenOn(int port, std::uint8_t host) const { return at(port, ::bind, host) && listen(fd_, 128) == 0; }
  bool connectTo(int port) const { return at(port, ::connect); }
  /// Holds the port without listening, so that connections to it are refused.
  bool refuseOn(int port, std::uint8_t host) const { return at(port, ::bind, host); }
  [[nodiscard]] Socket accepted() const { return Socket{accept(fd_, nullptr, nullptr)}; }
  void write(std::string_view bytes) const { send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL); }
  [[nodiscard]] bool isOpen() const { return fd_ >= 0; }
  /// Whether the other end has closed, with nothing left to read. It does not wait.
  [[nodiscard]] bool hasEnded() const {
    char next = 0;
    const ssize_t size = recv(fd_, &next, 1, MSG_PEEK | MSG_DONTWAIT);
    return size == 0 || (size < 0 && errno == ECONNRESET);
  }
  /// Also ends a `read` on another thread.
  void hangUp() const { shutdown(fd_, SHUT_RDWR); }

  /// Small writes leave at once, and `read` waits through any silence.
  void tuneForRelaying() const {
    const int on = 1;
    setsockopt(fd_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    const timeval forever{};
    setsockopt(fd_, SOL_SOCKET, SO_RCVTIMEO, &forever, sizeof forever);
  }

  /// Empty at the end of the stream, or after 10 s of silence.
  std::string read() const {
    std::array<char, 65'536> block{};
    const ssize_t size = recv(fd_, block.data(), block.size(), 0);
    return {block.data(), static_cast<std::size_t>(size > 0 ? size : 0)};
  }

  std::string readUntil(std::string_view end) const {
    std::string all;
    for (std::string more = " "; !more.empty() && all.find(end) == std::string::npos; all += more) more = read();
    return all;
  }

 private:
  explicit Socket(int fd) : fd_{fd} {
    const timeval patience{10, 0};
    setsockopt(fd_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  }

  bool at(int port, int (*action)(int, const sockaddr*, socklen_t), std::uint8_t host = 1) const {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_port = htons(static_cast<std::uint16_t>(port));
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK - 1 + host);
    return action(fd_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  }

  int fd_;
};

/// Below the range that the kernel hands out. The port 10,000 higher is free too, for a cluster's bus.
inline int freePort() {
  std::random_device random;
  while (true) {
    const int port = std::uniform_int_distribution{12'000, 21'999}(random);
    if (Socket{}.listenOn(port) && Socket{}.listenOn(port + 10'000)) return port;
  }
}
