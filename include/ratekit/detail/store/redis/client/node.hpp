#pragma once

#include <unistd.h>

#include <chrono>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include <ratekit/detail/store/redis/client/breaker.hpp>
#include <ratekit/detail/store/redis/client/dialer.hpp>

namespace ratekit::redis::detail {

/// What came of sending a command once.
struct Exchange {
  Reply reply;
  std::shared_ptr<Connection> connection{};  // null if none could be had
};

/// One server, across reconnections. Only `send` blocks. Thread-safe.
class Node {
 public:
  explicit Node(Url url) : url_{std::move(url)} {}

  /// Connects if need be, and sends once.
  Exchange send(std::string_view bytes, Deadline deadline, std::size_t commands) {
    Dialed dialed = connect(deadline);
    if (!dialed.connection) return {Reply::unsent(std::move(dialed.error))};
    Reply reply = dialed.connection->call(bytes, deadline, commands);
    return {std::move(reply), std::move(dialed.connection)};
  }

  /// As `Breaker::admit`, but a sign of life ends the breaker's pause.
  std::optional<Breaker::Epoch> admit(Deadline deadline) {
    if (breaker_.isOpen() && takeSignOfLife()) breaker_.endPause();
    return breaker_.admit(deadline);
  }

  [[nodiscard]] Reply rejection() const { return breaker_.rejection(); }

  void record(Breaker::Epoch epoch, const Exchange& exchange) {
    const bool answered = exchange.reply.type != Reply::Type::Failure;
    if (answered ? breaker_.hasFailures() : exchange.connection && exchange.connection->hasTimedOut()) {
      const std::lock_guard lock{mutex_};
      stalled_ = answered ? nullptr : exchange.connection;
    }
    breaker_.record(epoch, exchange.reply);
  }

  /// Leaves a server that refuses writes, since the sentinels or its name may now lead to another. False if it stays,
  /// because that has just been tried.
  bool rediscover(const std::shared_ptr<Connection>& refusing) {
    const std::lock_guard lock{mutex_};
    if (connection_ != refusing) return true;
    const Deadline now = Deadline::clock::now();
    if (now > lastRediscovery_ + std::chrono::seconds{1}) rediscoveries_ = 0;
    if (rediscoveries_ > url_.endpoints.size() && now < lastRediscovery_ + rediscoveryPause) return false;
    // A sentinel that is cut off along with the old primary goes on naming it.
    if (rediscoveries_++ > 0) ++firstEndpoint_;
    lastRediscovery_ = now;
    connection_ = nullptr;
    return true;
  }

  [[nodiscard]] std::string name() const { return url_.endpoints.front().toString(); }

 private:
  static constexpr std::chrono::milliseconds rediscoveryPause{50};

  /// All callers wait for one dial, each until its own deadline. A dial that outlasts them serves those who come later.
  Dialed connect(Deadline deadline) {
    std::unique_lock lock{mutex_};
    forgetParentProcess();
    while (true) {
      collectDial();
      if (connection_ && !connection_->isRetired()) return {connection_};
      const bool isOwnDial = !dial_.valid();
      if (isOwnDial) startDial(Dialer{deadline - Deadline::clock::now()});
      const std::shared_future<Dialed> dial = dial_;
      const Deadline::duration stepTimeout = dialStepTimeout_;
      lock.unlock();
      if (dial.wait_until(deadline) != std::future_status::ready)
        return {nullptr, name() + ": timed out while connecting"};
      lock.lock();
      collectDial();
      // A dial that a hastier caller began may have given up too soon for this one.
      if (isOwnDial || dial.get().connection || deadline - Deadline::clock::now() <= stepTimeout) return dial.get();
    }
  }

  void startDial(const Dialer& dialer) {
    connection_ = nullptr;
    std::packaged_task<Dialed()> task{[dialer, url = url_, first = firstEndpoint_] { return dialer.dial(url, first); }};
    auto result = task.get_future();
    std::thread{std::move(task)}.detach();
    dial_ = result.share();
    dialStepTimeout_ = dialer.stepTimeout();
  }

  /// Takes up the result of a dial that has ended. True if that is a connection.
  bool collectDial() {
    if (!dial_.valid() || dial_.wait_for(std::chrono::seconds{0}) != std::future_status::ready) return false;
    const Dialed dialed = std::exchange(dial_, {}).get();
    connection_ = dialed.connection;
    if (connection_) firstEndpoint_ = dialed.winner;
    return connection_ != nullptr;
  }

  /// After a fork, the sockets and the dialling thread are the parent's.
  void forgetParentProcess() {
    const pid_t process = getpid();
    if (std::exchange(process_, process) == process) return;
    connection_ = nullptr;
    stalled_ = nullptr;
    dial_ = {};
  }

  /// Whether a dial that its callers gave up on has succeeded, or a command that timed out has been answered after all.
  bool takeSignOfLife() {
    const std::lock_guard lock{mutex_};
    forgetParentProcess();
    if (!collectDial() && !(stalled_ && stalled_->hasInput())) return false;
    stalled_ = nullptr;
    return true;
  }

  const Url url_;
  Breaker breaker_;
  std::mutex mutex_;
  std::shared_ptr<Connection> connection_;
  std::shared_ptr<Connection> stalled_;  // the last that timed out, kept open to hear of the end of the stall
  std::shared_future<Dialed> dial_;
  Deadline::duration dialStepTimeout_{};
  std::size_t firstEndpoint_ = 0;  // the one that answered last
  std::size_t rediscoveries_ = 0;  // in quick succession
  Deadline lastRediscovery_ = Deadline::min();
  pid_t process_ = 0;
};

}  // namespace ratekit::redis::detail
