#pragma once

#include <concepts>

#include <ratekit/detail/vocabulary/units.hpp>
#include <ratekit/detail/vocabulary/wide.hpp>

namespace ratekit::detail {

/// The settings of any algorithm, as a `Policy` holds them.
struct PolicyNumbers {
  static constexpr Count noQueue = -1;

  Count capacity;
  Count count;  // for each period; a window's limit is both this and `capacity`
  Nanos period;
  Count delayAfter = noQueue;  // for all but a leaky bucket
  std::int64_t anchor = 0;     // a calendar's

  friend constexpr bool operator==(const PolicyNumbers&, const PolicyNumbers&) = default;
};

/// What must be known of a take to undo it.
struct Booking {
  Count n = 0;
  Wide level;  // a bucket's, just after the take
  Time time = 0;
  std::uint64_t epoch = 0;
};

/// An algorithm says how usage grows and fades, in pure functions of (settings, state, now, n).
///
/// A limit is *at rest* when nothing that it admitted counts any more: a token bucket is full, a log is empty. It then
/// decides as a new one would, so a store may forget it.
///
/// `State{time}` is at rest, and `state.time` is its last change. Callers never pass a `now` before that, nor a
/// negative n. What all algorithms share (bad requests, blocks, a clock that steps back, the `Decision`) is in `Meter`.
template <class A>
concept Algorithm = requires(const typename A::Settings& settings, const typename A::State& seen,
                             typename A::State& state, Time now, Count n, Booking booking, bool keepsQueue) {
  { A::limit(settings) } -> std::same_as<Count>;
  // The usage, rounded up.
  { A::used(settings, seen, now) } -> std::same_as<Count>;
  // used + n <= limit, for n <= limit. The hot path: no division if it can be helped.
  { A::fits(settings, seen, now, n) } -> std::same_as<bool>;
  // How long until the usage is at most n.
  { A::untilUsed(settings, seen, now, n) } -> std::same_as<Nanos>;
  // How long until rest, if n > 0 more were taken now.
  { A::untilRestWith(settings, seen, now, n) } -> std::same_as<Nanos>;
  // The longest that an exhausted limit can take to admit n.
  { A::recovery(settings, n) } -> std::same_as<Nanos>;
  // Whether all usage ends at once, at times that do not depend on it.
  { A::hasPeriods(settings) } -> std::same_as<bool>;
  A::take(settings, state, now, n);
  // Gives back the newest n that were taken by the last argument.
  A::giveBack(settings, state, now, n, now);
  // Carries the usage over from the first settings to the second.
  A::convert(settings, settings, state, now);

  // The rest matters to buckets only; `WholeCounts` has it for the others.
  { A::isContinuous(settings) } -> std::same_as<bool>;
  { A::delay(settings, seen, now) } -> std::same_as<Nanos>;
  A::roundUp(settings, state);
  // The exact usage, how much of it a nanosecond drains, and the undoing of a take that others may have built on.
  { A::level(settings, seen, now) } -> std::same_as<Wide>;
  { A::drainRate(settings) } -> std::same_as<Count>;
  A::unbook(settings, state, now, booking, keepsQueue);
};

/// The base of an algorithm that counts whole requests and does not delay them.
struct WholeCounts {
  static constexpr bool hasPeriods(const auto& /*settings*/) noexcept { return false; }
  static constexpr bool isContinuous(const auto& /*settings*/) noexcept { return false; }
  static constexpr Nanos delay(const auto& /*settings*/, const auto& /*state*/, Time /*now*/) noexcept { return 0; }
  static constexpr void roundUp(const auto& /*settings*/, auto& /*state*/) noexcept {}
  static constexpr Wide level(const auto& /*settings*/, const auto& /*state*/, Time /*now*/) noexcept { return {}; }
  static constexpr Count drainRate(const auto& /*settings*/) noexcept { return 0; }
  static constexpr void unbook(const auto& /*settings*/, const auto&... /*rest*/) noexcept {}
};

}  // namespace ratekit::detail
