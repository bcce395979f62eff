#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>

#include <ratekit/detail/vocabulary/units.hpp>

namespace ratekit::redis {

/// What a limiter answers when the store does not.
enum class OnFailure : std::uint8_t {
  Open,    ///< admit
  Closed,  ///< refuse
  Local,   ///< ask a limiter in this process, with the same policy and the blocks that this process set
};

namespace detail {
struct LeftOut {};

/// An `OnFailure` that cannot be left out.
struct ChosenOnFailure {
  constexpr ChosenOnFailure(OnFailure chosen) noexcept : value{chosen} {}  // NOLINT(google-explicit-constructor)

  /// A member that is left out is initialized from `{}`, which comes here. A missing or deleted constructor would make
  /// the error only that no constructor of the limiter matches.
  template <bool isGiven = false>
  constexpr ChosenOnFailure(std::initializer_list<LeftOut> /*nothing*/) noexcept {
    static_assert(isGiven, "ratekit: onFailure has no default; set it to OnFailure::Open, Closed or Local");
  }

  OnFailure value{};
};
}  // namespace detail

struct Options {
  /// Limiters with the same name, algorithm and period share their keys, in any process.
  std::string name = "default";
  /// Has no default: only you know which is worse, too many requests or none.
  detail::ChosenOnFailure onFailure;
  /// For a whole call, with any name lookup, connecting and redirection.
  ratekit::detail::DurationArg timeout = std::chrono::milliseconds{100};
  /// Told the cause of every failed call, on the calling thread. Without it, one in 10 s goes to standard error.
  std::function<void(const std::string& cause)> onError{};
  /// Repeat a refusal without asking Redis, until its `retryAfter` and for at most 5 s. For that long, a refund, reset
  /// or unblock by another process goes unseen.
  bool rememberRefusals = false;
  /// In a cluster, put all limits of one key in one slot, so that they are decided in one call. The keys have another
  /// format, so a limiter that turns this on starts at rest, and shares nothing with one that has it off.
  bool colocate = false;
  /// Take up to this many at once, and hand them out in this process, for up to 10,000 keys at a time. 0 for none.
  ratekit::detail::CountArg prepay = 0;
  /// How long such a batch may be used.
  ratekit::detail::DurationArg prepayFor = std::chrono::seconds{1};
};

}  // namespace ratekit::redis
