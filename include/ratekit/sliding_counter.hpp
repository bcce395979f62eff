#pragma once

#include <chrono>
#include <utility>

#include <ratekit/detail/algorithm/sliding_counter.hpp>
#include <ratekit/detail/front/basic_window.hpp>

namespace ratekit {

/// Approximates a sliding window in constant memory. It admits n while
/// previous window * (share of this window still to come) + this window + n <= limit.
template <ClockLike Clock = std::chrono::steady_clock, detail::Threading Threading = detail::DefaultThreading>
class SlidingCounter : public detail::BasicWindow<detail::SlidingCounterAlgorithm, Clock, Threading> {
 public:
  SlidingCounter(detail::CountArg limit, detail::DurationArg window, Clock clock = Clock())
      : SlidingCounter::BasicWindow{limit, window, std::move(clock)} {}
};

}  // namespace ratekit
