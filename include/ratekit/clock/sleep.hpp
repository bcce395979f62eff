#pragma once

#include <ratekit/detail/clock/clock_access.hpp>

namespace ratekit {

/// A clock that can be waited on: a `std::chrono` clock, one of ours, or one with `sleepUntil(time, stopToken)`.
template <class C>
concept WaitableClock = ClockLike<C> &&
    (detail::OwnClock<detail::ClockOf<C>> || detail::ChronoClock<detail::ClockOf<C>> ||
     detail::SleepingClock<detail::ClockOf<C>>);

}  // namespace ratekit
