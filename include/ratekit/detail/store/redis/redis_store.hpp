#pragma once

#include <cstdio>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <ratekit/clock/any_clock.hpp>
#include <ratekit/detail/store/lines.hpp>
#include <ratekit/detail/store/redis/client/breaker.hpp>
#include <ratekit/detail/store/redis/script_call.hpp>
#include <ratekit/detail/store/remembered_refusals.hpp>
#include <ratekit/keyed_limiter.hpp>
#include <ratekit/redis/options.hpp>
#include <ratekit/token_bucket.hpp>

namespace ratekit::redis::detail {

/// What a limiter shares with its copies for other policies: the way to Redis, and what to do without it.
class Store {
 public:
  Store(Transport& transport, const Policy& policy, const std::optional<AnyClock>& supplied, Options chosen)
      : options{std::move(chosen)},
        clock{supplied.value_or(AnyClock{})},
        usesServerTime{!supplied},
        local{policy, clock, {.maxKeys = options.onFailure.value == OnFailure::Local ? KeyedOptions{}.maxKeys : 1}},
        refusals{options.rememberRefusals ? std::make_unique<RefusalCache>() : nullptr},
        transport_{transport} {
    if (options.timeout.value <= 0) fail("timeout is ", options.timeout.value, " ns; expected more than 0");
    if (options.name.size() > maxKeyBytes)
      fail("name is ", static_cast<Count>(options.name.size()), " bytes long; expected at most 1024");
  }

  [[nodiscard]] Time now() const { return toTime(clock.now()); }

  /// Nothing if the store failed, which has then been reported.
  std::optional<Report> run(const Policy& policy, std::string_view key, const Call& call) {
    const Deadline deadline =
        Deadline::clock::now() + std::chrono::nanoseconds{least(options.timeout.value, maxPeriod)};
    const AnyAlgorithm::Settings& settings = PolicyAccess::settings(policy);
    const auto send = [&] {
      try {
        return runScript(transport_, settings, key, call,
                         usesServerTime ? std::nullopt : std::optional{floorMicros(now())}, deadline);
      } catch (const std::exception& error) {
        return Reply::failure(error.what());
      }
    };
    const Reply reply = transport_.failsFast() ? send() : breaker_.guard(deadline, send);
    std::optional<Report> report = Report::read(reply, settings);
    if (!report) complain(reply.text.empty() ? "the reply is not that of a ratekit script" : reply.text);
    return report;
  }

  const Options options;
  const AnyClock clock;
  const bool usesServerTime;
  KeyedLimiter<std::string, AnyClock> local;  // the fallback under `Local`
  Lines lines;
  const std::unique_ptr<RefusalCache> refusals;

 private:
  void complain(const std::string& cause) {
    if (options.onError) {
      options.onError(cause);
    } else if (complaints_.consume()) {
      std::fprintf(stderr, "ratekit: the Redis limiter %s is failing: %s\n", quote(options.name).c_str(),
                   cause.c_str());
    }
  }

  Transport& transport_;
  Breaker breaker_;
  TokenBucket<> complaints_{1, perMinute(6)};
};

}  // namespace ratekit::redis::detail
