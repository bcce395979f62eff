#pragma once

#include <array>
#include <string_view>

#include <ratekit/detail/algorithm/sliding_counter.hpp>
#include <ratekit/detail/store/redis/scripts/frame.hpp>

namespace ratekit::redis::detail {

/// [changed, blocked, previous, current]
inline constexpr std::string_view slidingCounterScript = R"lua(
local previous, current = 0, 0
if stored then changed, blocked, previous, current = numbers(stored, 4) end

local function countsAt(now)
  local passed = windowsBetween(changed, now)
  if passed == 0 then return previous, current end
  return passed == 1 and current or 0, 0
end

function usedAt(now)
  local older, newer = countsAt(now)
  local weight, fraction = muldiv(older, left(now), period)
  return newer + weight + (fraction > 0 and 1 or 0)
end

function report(now)
  local older, newer = countsAt(now)
  return older, newer, now - period, now
end

function take(now, amount)
  previous, current = countsAt(now)
  current = current + amount
end

function giveBack(now, amount, takenAt)
  previous, current = countsAt(now)
  local age = windowsBetween(takenAt, now)
  local fromCurrent = age == 0 and min(amount, current) or 0
  current = current - fromCurrent
  if age <= 1 then previous = max(previous - (amount - fromCurrent), 0) end
end

function untilRest(now) return current > 0 and left(now) + period or previous > 0 and left(now) or 0 end

function save(now)
  return format('[%.0f,%.0f,%.0f,%.0f]', now, blocked, previous, current)
end
)lua";

template <>
struct Twin<ratekit::detail::SlidingCounterAlgorithm> {
  static constexpr std::array parts{stringState, alignedWindows, slidingCounterScript};
};

}  // namespace ratekit::redis::detail
