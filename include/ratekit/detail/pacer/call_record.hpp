#pragma once

#include <cstdint>

#include <ratekit/detail/vocabulary/units.hpp>
#include <ratekit/http/request.hpp>

// What a pacer notes of each call, and of all of them.

namespace ratekit::http::detail {

/// What a limit counts.
enum class CostUnit : std::uint8_t { Calls, Tokens, InputTokens, OutputTokens };

/// An amount in each unit.
struct Cost {
  Count calls = 0;
  Count tokens = 0;
  Count input = 0;
  Count output = 0;

  [[nodiscard]] Count in(CostUnit unit) const noexcept {
    return unit == CostUnit::Calls         ? calls
           : unit == CostUnit::Tokens      ? tokens
           : unit == CostUnit::InputTokens ? input
                                           : output;
  }

  friend Cost operator+(Cost a, Cost b) noexcept {
    return {a.calls + b.calls, a.tokens + b.tokens, a.input + b.input, a.output + b.output};
  }
  friend Cost operator-(Cost a, Cost b) noexcept {
    return {a.calls - b.calls, a.tokens - b.tokens, a.input - b.input, a.output - b.output};
  }
};

/// Running totals of a pacer's calls. An abandoned call is taken out again.
struct CallTotals {
  Cost started;
  Cost answered;
  Count lastNumber = 0;
  Time lastStart = longAgo;

  [[nodiscard]] bool hasCallsInFlight() const noexcept { return started.calls > answered.calls; }
};

struct CallRecord {
  Cost cost;
  Count number = 0;  // in the order of starting; 0 until then
  Time startedAt = 0;
  Cost answeredBefore{};  // the calls that its answer is sure to have counted
};

}  // namespace ratekit::http::detail
