#pragma once

#include <cstdint>

#include <ratekit/decision.hpp>
#include <ratekit/detail/vocabulary/fail.hpp>

namespace ratekit::detail {

/// On a real clock, a waiter counts from at most this long before it leaves, so that a paused process sends no burst.
inline constexpr Nanos mostLateness = 10'000'000;

struct WaitRequest {
  Nanos timeout = forever;
  bool givesUpOnOutage = false;  // it returns a bool, so it need not sit out an outage
  bool upToLimit = false;        // settle for the limit, where n is above it
};

/// How a wait ended.
struct WaitResult {
  enum class Status : std::uint8_t { Waiting, Admitted, GaveUp, Impossible };

  Status status = Status::Waiting;
  Count n = 0;
  Decision refusal{};  // why it was impossible

  [[nodiscard]] bool admitted() const noexcept { return status == Status::Admitted; }

  /// For the waits that have no other way to say no.
  Count valueOrThrow() const {
    if (admitted()) return n;
    if (n < 0) fail("cannot wait for ", n, "; n must not be negative");
    if (refusal.reason == Reason::Invalid) fail("cannot wait on a key of over 1024 bytes");
    fail("cannot wait for ", n, ", which is above the limit of ", refusal.limit);
  }
};

/// What happened to a limit, for those who wait on it.
enum class Change : std::uint8_t {
  Eased,      // something was given back
  Blocked,    // by `blockFor`
  Restarted,  // by a reset, or by new settings
};

}  // namespace ratekit::detail
