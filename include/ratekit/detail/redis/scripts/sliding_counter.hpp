#pragma once

#include <string_view>

#include <ratekit/detail/algorithm/sliding_counter.hpp>
#include <ratekit/detail/redis/scripts/frame.hpp>

namespace ratekit::redis::detail {

/// [changed, blocked, previous, current]
template <>
struct LuaPort<ratekit::detail::SlidingCounterAlgorithm> : NothingToAdopt {
  static constexpr std::string_view load = R"lua(
local previous, current, stored = 0, 0, verb ~= 'reset' and call('GET', key)
if stored then
  changed, blockedText, previous, current = match(stored, '^%[(%-?%d+),(%-?%d+),(%d+),(%d+)%]$')
  if not changed then return redis.error_reply(foreign) end
  changed, previous, current = changed + 0, previous + 0, current + 0
end
)lua";

  static constexpr std::string_view advance = R"lua(
local previous, current, start = previous, current, now - now % period
if changed < start then previous, current = changed >= start - period and current or 0, 0 end
local left = period - (now - start)
local weight, fraction = muldiv(previous, left, period)
local used = current + weight + (fraction > 0 and 1 or 0)
)lua";

  static constexpr std::string_view report = R"lua(
local a, b, c, d, isUsual = previous, current, now - period, now, false
)lua";

  static constexpr std::string_view take = R"lua(current = current + amount)lua";

  static constexpr std::string_view giveBack = R"lua(
local fromCurrent = takenAt >= start and min(amount, current) or 0
current = current - fromCurrent
if takenAt >= start - period then previous = max(previous - (amount - fromCurrent), 0) end
)lua";

  static constexpr std::string_view untilRest = R"lua(
local rest = current > 0 and left + period or previous > 0 and left or 0
)lua";

  static constexpr std::string_view save =
      R"lua(text = format('[%d,%s,%d,%d]', now, blockedText, previous, current))lua";
};

}  // namespace ratekit::redis::detail
