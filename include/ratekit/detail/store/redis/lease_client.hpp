#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ratekit/clock/clock.hpp>
#include <ratekit/detail/store/operation.hpp>
#include <ratekit/detail/store/redis/client/breaker.hpp>
#include <ratekit/detail/store/redis/complaints.hpp>
#include <ratekit/detail/store/redis/lease_script.hpp>
#include <ratekit/detail/vocabulary/fail.hpp>
#include <ratekit/detail/vocabulary/on_exit.hpp>
#include <ratekit/detail/vocabulary/sha1.hpp>
#include <ratekit/redis/concurrency_options.hpp>

namespace ratekit::redis::detail {

using namespace ratekit::detail;

/// Calls the lease script. Thread-safe.
class LeaseClient {
 public:
  struct Answer {
    bool isAnswered = false;
    bool mayHaveRun = false;
    bool hasFitted = false;
    Count used = 0;
  };

  LeaseClient(Transport& transport, ConcurrencyOptions chosen) : options{std::move(chosen)}, transport_{transport} {
    if (options.timeout.value <= 0) fail("timeout is ", options.timeout.value, " ns; expected more than 0");
    if (options.lease.value < 10'000'000 || options.lease.value > maxPeriod) {
      fail("lease is ", options.lease.value, " ns; expected 10 ms to 366 days");
    }
    if (options.name.size() > maxKeyBytes) {
      fail("name is ", static_cast<Count>(options.name.size()), " bytes long; expected at most 1024");
    }
  }

  /// `changes` are leases with their signs; see `leaseScript`.
  Answer call(const std::string& key, std::span<const std::string> changes, Count limit = 0) {
    static const std::string sha = sha1(leaseScript);
    if (transportLife_.expired()) return read(Reply::unsent("the client is gone"));
    const std::vector<std::string> arguments = argumentsOf(key, changes, limit);
    const Deadline deadline = nextDeadline();
    const auto send = [&] {
      try {
        Reply reply = transport_.execute(key, commandOf("EVALSHA", sha, arguments), deadline);
        if (!reply.isError("NOSCRIPT")) return reply;
        return transport_.execute(key, commandOf("EVAL", leaseScript, arguments), deadline);
      } catch (const std::exception& error) {
        return Reply::failure(error.what());
      }
    };
    return read(transport_.failsFast() ? send() : breaker_->guard(deadline, send));
  }

  /// Does not block. `done` may run on any thread, and after this is gone. The script itself is sent, since a second
  /// try for want of it would let a later call overtake this one.
  void callAsync(const std::string& key, const std::string& change, Count limit,
                 const std::function<void(Reply)>& done) {
    if (transportLife_.expired()) return done(Reply::unsent("the client is gone"));
    const Deadline deadline = nextDeadline();
    const bool isGuarded = !transport_.failsFast();
    const std::optional<Breaker::Epoch> epoch = isGuarded ? breaker_->admit(deadline) : std::nullopt;
    if (isGuarded && !epoch) return done(breaker_->rejection());
    try {
      transport_.executeAsync(key, commandOf("EVAL", leaseScript, argumentsOf(key, {&change, 1}, limit)), deadline,
                              [breaker = breaker_, epoch, done](Reply reply) {
                                if (epoch) breaker->record(*epoch, reply);
                                done(std::move(reply));
                              });
    } catch (const std::exception& error) {
      done(Reply::failure(error.what()));
    }
  }

  static bool isAnswer(const Reply& reply) noexcept { return reply.items.size() == 2; }

  Answer read(const Reply& reply) {
    if (isAnswer(reply)) return {true, true, reply.items[0].integer == 1, reply.items[1].integer};
    // This also runs in destructors and on the renewing thread, where an exception would end the program.
    succeeds([&] { complaints_.report(options.onError, options.name, causeOf(reply)); });
    return {.mayHaveRun = reply.type == Reply::Type::Failure && reply.mayHaveRun};
  }

  const ConcurrencyOptions options;

 private:
  [[nodiscard]] Deadline nextDeadline() const {
    return Deadline::clock::now() + std::chrono::nanoseconds{least(options.timeout.value, maxPeriod)};
  }

  [[nodiscard]] std::vector<std::string> argumentsOf(const std::string& key, std::span<const std::string> changes,
                                                     Count limit) const {
    const Count leaseMillis = (options.lease.value + 999'999) / 1'000'000;
    std::vector<std::string> arguments{key, std::to_string(limit), std::to_string(leaseMillis)};
    arguments.insert(arguments.end(), changes.begin(), changes.end());
    return arguments;
  }

  static std::vector<std::string_view> commandOf(std::string_view verb, std::string_view script,
                                                 const std::vector<std::string>& arguments) {
    std::vector<std::string_view> command{verb, script, "1"};
    command.insert(command.end(), arguments.begin(), arguments.end());
    return command;
  }

  Transport& transport_;
  std::weak_ptr<const void> transportLife_ = TransportAccess::life(transport_);
  std::shared_ptr<Breaker> breaker_ = std::make_shared<Breaker>();
  Complaints complaints_;
};

}  // namespace ratekit::redis::detail
