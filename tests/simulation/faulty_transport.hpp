#pragma once

#include <functional>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include <ratekit/redis/transport.hpp>

#include "sequence.hpp"

namespace simulation {

/// The way to a real Redis, which fails when it is told to and counts what became of the calls.
class FaultyTransport final : public ratekit::redis::Transport {
  using Reply = ratekit::redis::Reply;
  using Deadline = ratekit::redis::Deadline;

 public:
  struct Calls {
    int answered = 0;
    int unsent = 0;
    int lost = 0;

    [[nodiscard]] bool failed() const { return unsent + lost > 0; }
    [[nodiscard]] bool mayHaveRun() const { return answered + lost > 0; }
  };

  FaultyTransport(Transport& real, bool isSharded) : real_{real}, isSharded_{isSharded} {}

  /// Starts a new count.
  void begin(Fault fault = Fault::None, bool sparesFirstCall = false) {
    fault_ = fault;
    spared_ = sparesFirstCall ? 1 : 0;
    calls_ = {};
  }

  [[nodiscard]] const Calls& calls() const { return calls_; }

  Reply execute(std::string_view key, std::span<const std::string_view> command, Deadline deadline) override {
    if (std::this_thread::get_id() != thread_) return real_.execute(key, command, deadline);  // it renews leases
    const Fault fault = calls_.answered < spared_ ? Fault::None : fault_;
    if (fault == Fault::Unsent) return ++calls_.unsent, Reply::unsent("simulated");
    Reply reply = real_.execute(key, command, deadline);
    if (reply.isError("NOSCRIPT")) return reply;  // not counted, so that a run does not depend on those before it
    if (fault == Fault::ReplyLost) return ++calls_.lost, Reply::failure("simulated");
    ++calls_.answered;
    if (beforeNextReply) std::exchange(beforeNextReply, nullptr)();
    return reply;
  }

  void executeAsync(std::string_view key, std::span<const std::string_view> command, Deadline deadline,
                    std::function<void(Reply)> done) override {
    Reply reply = execute(key, command, deadline);
    if (std::this_thread::get_id() != thread_ || !holdsReplies_ || reply.isError("NOSCRIPT")) return done(reply);
    held_.emplace_back([done = std::move(done), reply] { done(reply); });
  }

  /// Calls that do not block stay under way until `deliverReplies`.
  void holdReplies() { holdsReplies_ = true; }
  void deliverReplies() {
    holdsReplies_ = false;
    for (const auto& deliver : std::exchange(held_, {})) deliver();
  }

  /// A circuit breaker would go by real time.
  [[nodiscard]] bool failsFast() const noexcept override { return true; }

  [[nodiscard]] std::optional<std::size_t> partitionOf(std::string_view /*key*/) const override {
    return isSharded_ ? std::nullopt : std::optional<std::size_t>{0};
  }

  /// What another thread does while a reply is on its way.
  std::function<void()> beforeNextReply;

 private:
  Transport& real_;
  bool isSharded_;
  std::thread::id thread_ = std::this_thread::get_id();
  Fault fault_ = Fault::None;
  int spared_ = 0;
  Calls calls_;
  bool holdsReplies_ = false;
  std::vector<std::function<void()>> held_;
};

}  // namespace simulation
