#pragma once

#include <fcntl.h>

#include <chrono>
#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include <ratekit/detail/store/redis/client/connection.hpp>

// Finding a server and logging in. All of this blocks, name lookup without any limit, so it has its own thread.

namespace ratekit::redis::detail {

/// A connection that is ready for use, or why there is none.
struct Dialed {
  std::shared_ptr<Connection> connection;
  std::string error{};
};

inline Reply ask(Connection& connection, const std::vector<std::string_view>& command, Deadline deadline) {
  return connection.call(encode(command), deadline).value_or(connection.failure("the server closed the connection"));
}

inline Deadline dialDeadline(std::size_t alternatives) {
  return Deadline::clock::now() + std::chrono::milliseconds{alternatives > 1 ? 500 : 1000};
}

inline Dialed dial(const Endpoint& endpoint, const Login& login, Deadline deadline) {
  const auto micros = most(std::chrono::ceil<std::chrono::microseconds>(deadline - Deadline::clock::now()).count(), 1);
  const timeval timeout{static_cast<time_t>(micros / 1'000'000), static_cast<suseconds_t>(micros % 1'000'000)};
  Context context{endpoint.port == 0 ? redisConnectUnixWithTimeout(endpoint.host.c_str(), timeout)
                                     : redisConnectWithTimeout(endpoint.host.c_str(), endpoint.port, timeout),
                  &redisFree};
  if (!context || context->err != 0)
    return {nullptr, endpoint.toString() + ": " + (context ? context->errstr : "out of memory")};
  fcntl(context->fd, F_SETFD, FD_CLOEXEC);
  const auto connection = std::make_shared<Connection>(std::move(context), endpoint);

  if (!login.user.empty() || !login.password.empty()) {
    std::vector<std::string_view> command{"AUTH", login.password};
    if (!login.user.empty()) command.insert(command.begin() + 1, login.user);
    const Reply reply = ask(*connection, command, deadline);
    if (reply.type == Reply::Type::Failure) return {nullptr, reply.text};
    // Only the error's code is passed on, since a server may echo the arguments of a command.
    const std::string code = reply.isError("WRONGPASS") ? "WRONGPASS" : "ERR";
    if (reply.type == Reply::Type::Error)
      return {nullptr, connection->failure(code + ": AUTH was refused; check the user and password").text};
  }
  if (login.database != 0) {
    const Reply reply = ask(*connection, {"SELECT", std::to_string(login.database)}, deadline);
    if (reply.type != Reply::Type::Text) return {nullptr, "cannot select the database: " + reply.text};
  }
  return {connection};
}

/// One of several servers, which must answer: one that is frozen still accepts connections.
inline Dialed dialAny(const std::vector<Endpoint>& endpoints, const Login& login, std::size_t first) {
  Dialed dialed;
  for (std::size_t i = 0; i < endpoints.size() && !dialed.connection; ++i) {
    const Deadline deadline = dialDeadline(endpoints.size());
    dialed = dial(endpoints[(first + i) % endpoints.size()], login, deadline);
    if (!dialed.connection || endpoints.size() == 1) continue;
    const Reply reply = ask(*dialed.connection, {"PING"}, deadline);
    if (reply.type == Reply::Type::Failure) dialed = {nullptr, reply.text};
  }
  return dialed;
}

/// The primary that a sentinel names, if it agrees that it is one.
inline Dialed dialThrough(const Endpoint& sentinel, const Url& url) {
  Deadline deadline = dialDeadline(url.endpoints.size());
  Dialed asked = dial(sentinel, url.sentinelLogin, deadline);
  if (!asked.connection) return asked;
  const Reply address = ask(*asked.connection, {"SENTINEL", "get-master-addr-by-name", url.primaryName}, deadline);
  const int port = address.items.size() == 2 ? toInteger<std::uint16_t>(address.items[1].text).value_or(0) : 0;
  if (port == 0)
    return {nullptr,
            "sentinel " + sentinel.toString() + " names no primary " + quote(url.primaryName) + ' ' + address.text};

  deadline = dialDeadline(url.endpoints.size());
  Dialed primary = dial({address.items[0].text, port}, url.login, deadline);
  if (!primary.connection) return primary;
  const Reply role = ask(*primary.connection, {"ROLE"}, deadline);
  if (!role.items.empty() && role.items[0].text == "master") return primary;
  return {nullptr, primary.connection->failure("is not confirmed as the primary " + role.text).text};
}

/// `first` is the endpoint to start with.
inline Dialed dialUrl(const Url& url, std::size_t first) {
  if (url.primaryName.empty()) return dialAny(url.endpoints, url.login, first);
  Dialed dialed;
  for (std::size_t i = 0; i < url.endpoints.size() && !dialed.connection; ++i) {
    dialed = dialThrough(url.endpoints[(first + i) % url.endpoints.size()], url);
  }
  return dialed;
}

}  // namespace ratekit::redis::detail
