#pragma once

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include <ratekit/detail/store/redis/client/url.hpp>
#include <ratekit/detail/store/redis/client/wire.hpp>

namespace ratekit::redis::detail {

/// One socket that many threads share, with no thread of its own. Commands are pipelined, and one of the waiting
/// callers at a time reads and hands out the replies.
///
/// hiredis encodes and parses, but the I/O is here: its own would raise SIGPIPE, and time each read, not the call.
class Connection {
 public:
  Connection(Context context, Endpoint endpoint) : context_{std::move(context)}, endpoint_{std::move(endpoint)} {}

  [[nodiscard]] const Endpoint& endpoint() const noexcept { return endpoint_; }

  /// Sends `commands` commands, and returns the reply to the last. Returns nothing if the connection is of no further
  /// use and nothing was sent.
  std::optional<Reply> call(std::string_view bytes, Deadline deadline, std::size_t commands = 1) {
    std::unique_lock lock{mutex_};
    if (callers_.empty() && !retired_) retired_ = hasHungUp();
    if (retired_) return std::nullopt;
    const auto caller = std::make_shared<Caller>();
    callers_.insert(callers_.end(), commands - 1, nullptr);
    callers_.push_back(caller);
    unsent_ += bytes;
    if (!reading_ || slow_) flush();

    while (!caller->reply && Deadline::clock::now() < deadline) {
      if (reading_) {
        caller->woken.wait_until(lock, deadline);
      } else {
        read(lock, deadline);
      }
    }
    if (!caller->reply) {
      // Those who are waiting may still get their replies, but newcomers are better off on another socket.
      retired_ = true;
      caller->reply = failure("timed out");
    }
    Reply reply = std::move(*caller->reply);
    const auto next =
        std::find_if(callers_.begin(), callers_.end(), [](const auto& other) { return other && !other->reply; });
    const std::shared_ptr<Caller> successor = !reading_ && next != callers_.end() ? *next : nullptr;
    lock.unlock();
    if (successor) successor->woken.notify_one();
    return reply;
  }

  [[nodiscard]] Reply failure(std::string_view cause) const {
    return Reply::failure(endpoint_.toString().append(": ").append(cause));
  }

 private:
  struct Caller {
    std::optional<Reply> reply;
    std::condition_variable woken;
  };

  static bool wouldBlock() noexcept { return errno == EAGAIN || errno == EINTR; }

  /// A server that restarted or dropped an idle client is found out here, before a command's fate is in doubt.
  [[nodiscard]] bool hasHungUp() const noexcept {
    char byte = 0;
    return recv(context_->fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) >= 0 || !wouldBlock();
  }

  void flush() {
    if (unsent_.empty()) return;
    const ssize_t sent = send(context_->fd, unsent_.data(), unsent_.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0) {
      unsent_.erase(0, static_cast<std::size_t>(sent));
    } else if (!wouldBlock()) {
      failAll(std::generic_category().message(errno));
    }
  }

  /// Sends what has gathered, waits unlocked for the socket, and hands out what came.
  void read(std::unique_lock<std::mutex>& lock, Deadline deadline) {
    flush();
    if (callers_.empty()) return;
    pollfd socket{context_->fd, static_cast<short>(unsent_.empty() ? POLLIN : POLLIN | POLLOUT), 0};
    reading_ = true;
    lock.unlock();
    const Deadline start = Deadline::clock::now();
    // Rounded down, since poll counts milliseconds and must not overshoot.
    const auto left = std::chrono::floor<std::chrono::milliseconds>(deadline - start).count();
    poll(&socket, 1, static_cast<int>(std::clamp<decltype(+left)>(left, 0, 60'000)));
    const ssize_t size = recv(context_->fd, buffer_.data(), buffer_.size(), MSG_DONTWAIT);
    const int error = size < 0 && !wouldBlock() ? errno : 0;
    lock.lock();
    reading_ = false;

    if (size > 0) {
      slow_ = Deadline::clock::now() - start > std::chrono::milliseconds{1};
      deliver(static_cast<std::size_t>(size));
      flush();
    } else if (size == 0 || error != 0) {
      failAll(size == 0 ? "the server closed the connection" : std::generic_category().message(error));
    }
  }

  void deliver(std::size_t size) {
    redisReaderFeed(context_->reader, buffer_.data(), size);
    void* raw = nullptr;
    while (redisReaderGetReply(context_->reader, &raw) == REDIS_OK) {
      if (raw == nullptr) return;
      const std::unique_ptr<void, decltype(&freeReplyObject)> owner{raw, &freeReplyObject};
      if (callers_.empty()) break;
      answerNext(decode(*static_cast<const redisReply*>(raw)));
    }
    failAll("the server does not speak the Redis protocol");
  }

  void answerNext(Reply reply) {
    if (const std::shared_ptr<Caller>& caller = callers_.front(); caller && !caller->reply) {
      caller->reply = std::move(reply);
      caller->woken.notify_one();
    }
    callers_.pop_front();
  }

  void failAll(std::string_view cause) {
    retired_ = true;
    unsent_.clear();
    while (!callers_.empty()) answerNext(failure(cause));
  }

  Context context_;
  Endpoint endpoint_;
  std::array<char, 16'384> buffer_{};  // the reader's

  std::mutex mutex_;
  std::deque<std::shared_ptr<Caller>> callers_;  // one for each reply still to come; null where it is to be dropped
  std::string unsent_;
  bool reading_ = false;
  // On a near server, commands gather until the reader wakes; on a far one, that would cost a round trip.
  bool slow_ = false;
  bool retired_ = false;
};

}  // namespace ratekit::redis::detail
