#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <ratekit/detail/algorithm/meter.hpp>
#include <ratekit/detail/store/redis/scripts/bucket.hpp>
#include <ratekit/detail/store/redis/scripts/fixed_window.hpp>
#include <ratekit/detail/store/redis/scripts/frame.hpp>
#include <ratekit/detail/store/redis/scripts/sliding_counter.hpp>
#include <ratekit/detail/store/redis/scripts/sliding_log.hpp>
#include <ratekit/detail/vocabulary/percent.hpp>
#include <ratekit/detail/vocabulary/sha1.hpp>
#include <ratekit/policy.hpp>
#include <ratekit/redis/transport.hpp>

// The C++ end of the scripts: their names, arguments and reports.

namespace ratekit::redis::detail {

using namespace ratekit::detail;

using Micros = std::int64_t;

constexpr Micros floorMicros(Nanos nanos) noexcept { return nanos / 1000 - (nanos % 1000 < 0 ? 1 : 0); }
constexpr Micros ceilMicros(Nanos nanos) noexcept { return nanos / 1000 + (nanos % 1000 > 0 ? 1 : 0); }
constexpr Time fromMicros(Micros micros) noexcept { return toNanos(std::chrono::microseconds{micros}); }

struct Script {
  Script(std::initializer_list<std::string_view> algorithm) : source{scriptHead} {
    for (const std::string_view part : algorithm) source += part;
    source += scriptTail;
    sha = sha1(source);
  }

  std::string source;
  std::string sha;
};

inline const Script& scriptFor(AlgorithmKind kind) {
  static const Script bucket{stringState, bucketScript};
  static const Script fixedWindow{stringState, alignedWindows, fixedWindowScript};
  static const Script slidingCounter{stringState, alignedWindows, slidingCounterScript};
  static const Script slidingLog{slidingLogScript};
  switch (kind) {
    case AlgorithmKind::FixedWindow: return fixedWindow;
    case AlgorithmKind::SlidingCounter: return slidingCounter;
    case AlgorithmKind::SlidingLog: return slidingLog;
    default: return bucket;
  }
}

/// "ratekit:1:NAME:ALGORITHM:PERIOD:". Braces are escaped here and in keys, so no caller can pick a cluster slot.
inline std::string keyPrefix(std::string_view name, const Policy& policy) {
  const Nanos period = policy.rate().period().count();
  if (period % 1000 != 0 && policy.algorithm() != AlgorithmKind::Unlimited) {
    fail("the period is ", period, " ns; Redis keeps time in whole microseconds");
  }
  std::string prefix = "ratekit:1:";
  appendPercentEncoded(prefix, name, "{}:");
  return prefix.append(":")
      .append(nameOf(policy.algorithm()))
      .append(":")
      .append(std::to_string(period / 1000))
      .append(":");
}

/// What to ask of a script.
struct Call {
  std::string_view verb;
  Count n = 0;
  std::optional<Micros> span{};  // a block's length, a refund's age, a waiter's time left, a cancelled booking's end
  std::optional<Micros> due{};   // by the store's clock
};

/// What a script did, and the state it found. Times are by the store's clock.
struct Report {
  Count taken;
  Time clock;
  Time at;  // when the call counted: `clock`, or a waiter's due time
  Time blockedUntil;
  AnyState state;

  /// From {taken, clock, at, now, blocked, a, b, c, d}. A bucket's level is a + b / period. A window's state is as if
  /// it had taken a at time c, and b at time d.
  static std::optional<Report> read(const Reply& reply, const AnyAlgorithm::Settings& settings) {
    if (reply.items.size() != (settings.isBucket() ? 7 : 9)) return std::nullopt;
    for (const Reply& item : reply.items) {
      if (item.type != Reply::Type::Integer) return std::nullopt;
    }
    const auto time = [&](std::size_t i) { return fromMicros(reply.items[i].integer); };
    const Count a = reply.items[5].integer;
    const Count b = reply.items[6].integer;
    if (least(a, b) < 0 || most(a, b) > 2 * maxCount) return std::nullopt;
    Report report{reply.items[0].integer, time(1), time(2), time(4), AnyState{time(settings.isBucket() ? 3 : 7)}};
    if (settings.isBucket()) {
      report.state.setNumbers(product(a, settings.numbers.period) + product(b, 1000));
    } else {
      AnyAlgorithm::take(settings, report.state, time(7), a);
      AnyAlgorithm::take(settings, report.state, most(time(8), report.state.time), b);
      AnyAlgorithm::take(settings, report.state, most(time(3), report.state.time), 0);
    }
    return report;
  }

  Decision decision(const AnyAlgorithm::Settings& settings, Count n) {
    return Meter<AnyAlgorithm>{settings, state, blockedUntil, at}.peek(n);
  }
};

/// One atomic call. The server may have lost the script, in a restart, a flush or a failover.
inline Reply runScript(Transport& transport, const AnyAlgorithm::Settings& settings, std::string_view key,
                       const Call& call, std::optional<Micros> clock, Deadline deadline) {
  const auto text = [](std::optional<std::int64_t> number) { return number ? std::to_string(*number) : std::string{}; };
  const BucketAlgorithm::Settings& numbers = settings.numbers;
  const Count undelayed = numbers.delayAfter == BucketAlgorithm::noQueue ? numbers.capacity : numbers.delayAfter;
  const std::array<std::string, 8> arguments{text(least(most(call.n, 0), 3 * maxCount)),
                                             text(numbers.capacity),
                                             text(numbers.period / 1000),
                                             text(numbers.count),
                                             text(clock),
                                             text(call.due),
                                             text(call.span),
                                             call.span ? text(undelayed) : std::string{}};
  const Script& script = scriptFor(settings.kind);
  std::array<std::string_view, 5 + arguments.size()> command{"EVALSHA", script.sha, "1", key, call.verb};
  std::size_t size = 5;
  for (const std::string& argument : arguments) command[size++] = argument;
  while (command[size - 1].empty()) --size;

  Reply reply = transport.execute(key, std::span{command}.first(size), deadline);
  if (!reply.isError("NOSCRIPT")) return reply;
  command[0] = "EVAL";
  command[1] = script.source;
  return transport.execute(key, std::span{command}.first(size), deadline);
}

}  // namespace ratekit::redis::detail
