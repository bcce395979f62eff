#pragma once

#include <atomic>
#include <cstdio>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <ratekit/clock/clock.hpp>
#include <ratekit/detail/redis/client/breaker.hpp>
#include <ratekit/detail/redis/script_command.hpp>
#include <ratekit/detail/store/operation.hpp>
#include <ratekit/detail/vocabulary/fail.hpp>
#include <ratekit/detail/vocabulary/text.hpp>
#include <ratekit/redis/transport.hpp>

namespace ratekit::redis::detail {

using namespace ratekit::detail;

/// Of a reply that is not the script's answer.
inline std::string causeOf(const Reply& reply) {
  return reply.text.empty() ? "the reply is not that of a ratekit script" : reply.text;
}

/// Sends a limiter's scripts through any transport. One that is gone, throws or keeps failing gives a `Failure`.
/// Thread-safe.
class ScriptSender {
 public:
  /// It refers to `options`: those of a rate limiter, or of a concurrency limiter.
  ScriptSender(Transport& transport, const auto& options)
      : transport_{transport}, name_{options.name}, onError_{options.onError}, timeout_{options.timeout.value} {
    if (timeout_ <= 0) fail("timeout is ", timeout_, " ns; expected more than 0");
    if (name_.size() > maxKeyBytes)
      fail("name is ", static_cast<Count>(name_.size()), " bytes long; expected at most 1024");
  }

  [[nodiscard]] Transport& transport() const noexcept { return transport_; }
  [[nodiscard]] std::chrono::nanoseconds timeout() const noexcept {
    return std::chrono::nanoseconds{least(timeout_, maxPeriod)};
  }

  /// Tells the limiter's `onError` why a call failed, or without one, standard error once in 10 s.
  void complain(const std::string& cause) {
    if (onError_) return onError_(cause);
    const Time now = toTime(std::chrono::steady_clock::now());
    Time due = nextComplaint_;
    if (now < due || !nextComplaint_.compare_exchange_strong(due, after(now, 10'000'000'000))) return;
    std::fprintf(stderr, "ratekit: the Redis limiter %s: %s\n", quote(name_).c_str(), cause.c_str());
  }

  Reply send(ScriptCommand& command, Deadline deadline) {
    Admission admission = admit(deadline);
    if (admission.refusal) return std::move(*admission.refusal);
    Reply reply;
    try {
      do {
        reply = transport_.execute(command.routingKey(), command.words(), deadline);
      } while (command.needsSource(reply));
    } catch (const std::exception& error) {
      reply = Reply::failure(error.what());
    }
    if (admission.epoch) breaker_->record(*admission.epoch, reply);
    return reply;
  }

  /// Does not block, and sends once: the caller asks `needsSource`. `done` may run on any thread, and after this is
  /// gone.
  void sendAsync(const ScriptCommand& command, Deadline deadline, std::function<void(Reply)> done) {
    Admission admission = admit(deadline);
    if (admission.refusal) return done(std::move(*admission.refusal));
    const auto finish = [breaker = breaker_, epoch = admission.epoch, done = std::move(done)](Reply reply) {
      if (epoch) breaker->record(*epoch, reply);
      done(std::move(reply));
    };
    try {
      transport_.executeAsync(command.routingKey(), command.words(), deadline, finish);
    } catch (const std::exception& error) {
      finish(Reply::failure(error.what()));
    }
  }

 private:
  struct Admission {
    std::optional<Reply> refusal{};
    std::optional<Breaker::Epoch> epoch{};  // if the breaker is to be told the reply
  };

  Admission admit(Deadline deadline) {
    // A call that was cancelled goes on by itself, and so may outlast its limiter's client.
    if (transportLife_.expired()) return {.refusal = Reply::unsent("the client is gone")};
    if (transport_.failsFast()) return {};
    if (const auto epoch = breaker_->admit(deadline)) return {.epoch = epoch};
    return {.refusal = breaker_->rejection()};
  }

  Transport& transport_;
  const std::string& name_;
  const std::function<void(const std::string&)>& onError_;
  Nanos timeout_;
  std::atomic<Time> nextComplaint_{longAgo};
  std::weak_ptr<const void> transportLife_ = TransportAccess::life(transport_);
  std::shared_ptr<Breaker> breaker_ = std::make_shared<Breaker>();
};

}  // namespace ratekit::redis::detail
