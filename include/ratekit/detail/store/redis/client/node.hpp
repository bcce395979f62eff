#pragma once

#include <unistd.h>

#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include <ratekit/detail/store/redis/client/breaker.hpp>
#include <ratekit/detail/store/redis/client/dial.hpp>

namespace ratekit::redis::detail {

/// One server, across reconnections. Thread-safe.
class Node {
 public:
  explicit Node(Url url) : url_{std::move(url)} {}

  Reply call(std::string_view bytes, Deadline deadline, std::size_t commands = 1) {
    return breaker_.guard(deadline, [&] {
      Reply reply;
      // A command goes again only if it was not sent, or if a former primary refused to run it.
      for (int attempt = 0; attempt < 3; ++attempt) {
        const Dialed dialed = connect(deadline);
        if (!dialed.connection) return Reply::failure(dialed.error);
        if (std::optional<Reply> answer = dialed.connection->call(bytes, deadline, commands)) {
          reply = std::move(*answer);
          if (!isFromReplica(reply)) break;
        } else {
          reply = dialed.connection->failure("the server closed the connection");
        }
        forget(dialed.connection);
      }
      return reply;
    });
  }

  /// The host that was last reached.
  std::string host() {
    const std::lock_guard lock{mutex_};
    collect();
    return connection_ ? connection_->endpoint().host : url_.endpoints.front().host;
  }

 private:
  /// Before version 7, Redis puts an error from inside a script at the end of a general one.
  static bool isFromReplica(const Reply& reply) noexcept {
    return reply.isError("READONLY") || (reply.isError("ERR") && reply.text.find(": -READONLY ") != std::string::npos);
  }

  [[nodiscard]] std::string name() const { return url_.endpoints.front().toString(); }

  /// Takes up the result of a dial that has ended.
  void collect() {
    if (dialing_.valid() && dialing_.wait_for(std::chrono::seconds{0}) == std::future_status::ready) {
      connection_ = std::exchange(dialing_, {}).get().connection;
    }
  }

  /// All callers wait for one dial, each until its own deadline. A dial that outlasts them serves those who come later.
  Dialed connect(Deadline deadline) {
    std::unique_lock lock{mutex_};
    if (const pid_t process = getpid(); std::exchange(process_, process) != process) {
      connection_ = nullptr;  // after a fork, the socket and the dialling thread are the parent's
      dialing_ = {};
    }
    collect();
    if (connection_) return {connection_};
    if (!dialing_.valid()) {
      std::packaged_task<Dialed()> task{[url = url_, first = dials_++] { return dialUrl(url, first); }};
      auto result = task.get_future();
      std::thread{std::move(task)}.detach();
      dialing_ = result.share();
    }
    const std::shared_future<Dialed> dialing = dialing_;
    lock.unlock();
    if (dialing.wait_until(deadline) != std::future_status::ready)
      return {nullptr, name() + ": timed out while connecting"};
    return dialing.get();
  }

  void forget(const std::shared_ptr<Connection>& connection) {
    const std::lock_guard lock{mutex_};
    collect();
    if (connection_ == connection) connection_ = nullptr;
  }

  Url url_;
  Breaker breaker_;
  std::mutex mutex_;
  std::shared_ptr<Connection> connection_;
  std::shared_future<Dialed> dialing_;
  std::size_t dials_ = 0;
  pid_t process_ = 0;
};

}  // namespace ratekit::redis::detail
