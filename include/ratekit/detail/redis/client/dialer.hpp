#pragma once

#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ratekit/detail/redis/client/dial_race.hpp>

namespace ratekit::redis::detail {

/// Finds a server and logs in. All of this blocks, name lookup without any limit, so it belongs on a thread of its own.
class Dialer {
 public:
  /// `timeout` is that of the call that needs the connection. A dial may outlast the call, to serve later ones.
  Dialer(Deadline::duration timeout, TlsSessionFactory tls)
      : tls_{std::move(tls)},
        stepTimeout_{std::clamp<Deadline::duration>(timeout, std::chrono::seconds{1}, std::chrono::hours{1})},
        headStart_{std::clamp<Deadline::duration>(timeout / 4, std::chrono::milliseconds{25},
                                                  std::chrono::milliseconds{250})} {
    ForkHandlers::get();  // here, since a fork could catch the dial's thread halfway through making them
  }

  /// For connecting, for the TLS handshake, and for each command of the login.
  [[nodiscard]] Deadline::duration stepTimeout() const noexcept { return stepTimeout_; }

  /// Whether a server has taken a connection, and not yet finished the TLS handshake. Copies share this.
  [[nodiscard]] bool isShakingHands() const noexcept { return *handshakes_ > 0; }

  /// Starts with the endpoint at `first`. The result's `winner` is the index of the endpoint that answered.
  [[nodiscard]] Dialed dial(const Url& url, std::size_t first) const {
    const std::size_t count = url.endpoints.size();
    Dialed dialed = dialRace(count, headStart_, [*this, url, first, count](std::size_t i) {
      const Endpoint& endpoint = url.endpoints[(first + i) % count];
      if (!url.primaryName.empty()) return dialThroughSentinel(endpoint, url);
      return dialHost(endpoint, url.login, count > 1 ? Liveness::Ping : Liveness::Assume);
    });
    dialed.winner = (first + dialed.winner) % count;
    return dialed;
  }

 private:
  /// A frozen server still accepts connections, so where there is a choice, it must answer to be chosen.
  enum class Liveness : bool { Assume, Ping };

  struct Addresses {
    std::vector<Endpoint> list;
    std::string error{};
  };

  static Addresses resolve(const Endpoint& endpoint) {
    if (endpoint.port == 0) return {{endpoint}};
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* found = nullptr;
    if (const int error = getaddrinfo(endpoint.host.c_str(), nullptr, &hints, &found)) return {{}, gai_strerror(error)};
    const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner{found, &freeaddrinfo};
    Addresses addresses{{}, "the name has no address"};
    for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
      std::array<char, 128> host{};
      if (getnameinfo(each->ai_addr, each->ai_addrlen, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST) != 0)
        continue;
      const auto isSame = [&](const Endpoint& known) { return known.host == host.data(); };
      if (std::none_of(addresses.list.begin(), addresses.list.end(), isSame))
        addresses.list.push_back({host.data(), endpoint.port});
    }
    // IPv4 first, as in hiredis: a name such as localhost must lead to the server that other clients reach.
    std::stable_partition(addresses.list.begin(), addresses.list.end(),
                          [](const Endpoint& address) { return address.host.find(':') == std::string::npos; });
    return addresses;
  }

  /// The server's words, without the password: Redis echoes an unknown command's arguments, in quotes.
  static std::string describeAuthError(const Reply& reply, const std::string& password) {
    const std::string advice = ": AUTH was refused; check the user and password";
    if (reply.isError("WRONGPASS")) return "WRONGPASS" + advice;
    const std::string words{trim(std::string_view{reply.text}.substr(0, reply.text.find_first_of("'`\"")))};
    if (!password.empty() && words.find(password) != std::string::npos) return "ERR" + advice;
    return "AUTH was refused: " + words;
  }

  [[nodiscard]] Reply ask(Connection& connection, const std::vector<std::string_view>& command) const {
    return connection.call(encode(command), Deadline::clock::now() + stepTimeout_);
  }

  /// The error, or nothing.
  [[nodiscard]] std::string logIn(Connection& connection, const Login& login, Liveness liveness) const {
    if (!login.user.empty() || !login.password.empty()) {
      std::vector<std::string_view> command{"AUTH", login.password};
      if (!login.user.empty()) command.insert(command.begin() + 1, login.user);
      const Reply reply = ask(connection, command);
      if (reply.type == Reply::Type::Failure) return reply.text;
      if (reply.type == Reply::Type::Error) return connection.describe(describeAuthError(reply, login.password));
    } else if (liveness == Liveness::Ping) {
      const Reply reply = ask(connection, {"PING"});
      if (reply.type == Reply::Type::Failure) return reply.text;
    }
    if (login.database == 0) return {};
    const Reply reply = ask(connection, {"SELECT", std::to_string(login.database)});
    return reply.type == Reply::Type::Text ? "" : "cannot select the database: " + reply.text;
  }

  /// The error, or nothing.
  [[nodiscard]] std::string startTls(Stream& stream, const std::string& host) const {
    ++*handshakes_;
    std::string error = stream.startTls(guardedFromFork([&] { return tls_(host); }), stepTimeout_);
    --*handshakes_;
    return error;
  }

  [[nodiscard]] Dialed dialHost(const Endpoint& endpoint, Login login, Liveness liveness) const {
    const Addresses addresses = guardedFromFork([&] { return resolve(endpoint); });
    if (addresses.list.empty()) return {nullptr, endpoint.toString() + ": " + addresses.error};
    if (login.source) {
      auto [credentials, error] = login.source->fetch();
      if (!error.empty()) return {nullptr, endpoint.toString() + ": " + error};
      if (!credentials.user.empty()) login.user = std::move(credentials.user);
      login.password = std::move(credentials.password);
    }
    // In TLS 1.3, a server refuses a client's certificate only after the client has finished its handshake.
    if (addresses.list.size() > 1 || tls_) liveness = Liveness::Ping;
    const auto dialAddress = [*this, addresses, endpoint, login, liveness](std::size_t i) -> Dialed {
      Stream stream{addresses.list[i], stepTimeout_};
      std::string error = stream.connectError();
      if (error.empty() && tls_) error = startTls(stream, endpoint.host);
      if (!error.empty()) return {nullptr, endpoint.toString() + ": " + error};
      const auto connection = std::make_shared<Connection>(std::move(stream), endpoint);
      error = logIn(*connection, login, liveness);
      return {error.empty() ? connection : nullptr, error};
    };
    return dialRace(addresses.list.size(), headStart_, dialAddress);
  }

  /// The primary that a sentinel names, if it agrees that it is one.
  [[nodiscard]] Dialed dialThroughSentinel(const Endpoint& endpoint, const Url& url) const {
    const Dialed sentinel = dialHost(endpoint, url.sentinelLogin, Liveness::Assume);
    if (!sentinel.connection) return {nullptr, "sentinel " + sentinel.error};
    const Reply address = ask(*sentinel.connection, {"SENTINEL", "get-master-addr-by-name", url.primaryName});
    if (address.type == Reply::Type::Failure) return {nullptr, "sentinel " + address.text};
    const int port = address.items.size() == 2 ? toInteger<std::uint16_t>(address.items[1].text).value_or(0) : 0;
    if (port == 0) {
      return {nullptr,
              "sentinel " + endpoint.toString() + " names no primary " + quote(url.primaryName) + ' ' + address.text};
    }

    Dialed primary = dialHost({address.items[0].text, port}, url.login, Liveness::Assume);
    if (!primary.connection) return primary;
    const Reply role = ask(*primary.connection, {"ROLE"});
    if (role.type == Reply::Type::Failure) return {nullptr, role.text};
    if (!role.items.empty() && role.items[0].text == "master") return primary;
    return {nullptr, primary.connection->describe("is not confirmed as the primary " + role.text)};
  }

  TlsSessionFactory tls_;
  std::shared_ptr<std::atomic<int>> handshakes_ = std::make_shared<std::atomic<int>>(0);
  Deadline::duration stepTimeout_;
  Deadline::duration headStart_;
};

}  // namespace ratekit::redis::detail
