#pragma once

#include <string_view>

#include <ratekit/detail/algorithm/bucket.hpp>
#include <ratekit/detail/redis/scripts/frame.hpp>

namespace ratekit::redis::detail {

/// [changed, blocked, whole, part, capacity, count]: the level is whole + part / period. The settings are those that
/// it was filled under, whose rate it drains at.
template <>
struct LuaPort<ratekit::detail::BucketAlgorithm> {
  static constexpr std::string_view load = R"lua(
local count, heldLimit, heldCount = countText + 0, limitText, countText
rate = count
local stored = verb ~= 'reset' and call('GET', key)
if stored then
  changed, blockedText, whole, part, heldLimit, heldCount = match(stored, '^%[(%-?%d+),(%-?%d+),(%d+),(%d+),(%d+),(%d+)%]$')
  if not changed then return redis.error_reply(foreign) end
  changed, whole, part = changed + 0, whole + 0, part + 0
  if heldCount ~= countText then rate = heldCount + 0 end
  isFaster = count > rate
end
)lua";

  static constexpr std::string_view advance = R"lua(
local whole, part = less(period, whole, part, muldiv(now - changed, rate, period))
local used = part > 0 and whole + 1 or whole
)lua";

  static constexpr std::string_view report = R"lua(local a, b, c, d, isUsual = whole, part, rate, 0, rate == count)lua";

  static constexpr std::string_view adopt = R"lua(heldLimit, heldCount, rate = limitText, countText, count)lua";

  static constexpr std::string_view take = R"lua(
whole = whole + amount
if saturates and part > 0 then whole, part = whole + 1, 0 end
)lua";

  static constexpr std::string_view giveBack = R"lua(
local tokens, fraction = amount, 0
if verb == 'settle' then
  tokens, fraction = owed, owedPart
elseif verb == 'undo' then
  -- The booking left the level at `second` and a part, `third`. In a queue with an undelayed level, one that others
  -- stand behind stays.
  local undelayed = fourth
  tokens, fraction = less(period, second, third, muldiv(now - takenAt, rate, period))
  if undelayed then
    local above, aboveFraction = less(period, whole, part, max(tokens, undelayed), tokens >= undelayed and fraction or 0)
    if above + aboveFraction > 0 then tokens, fraction = 0, 0 end
  end
  if tokens >= n then tokens, fraction = n, 0 end
end
whole, part = less(period, whole, part, tokens, fraction)
)lua";

  static constexpr std::string_view untilRest = R"lua(
local rest = whole + part == 0 and 0 or (whole * period + part) / rate
)lua";

  static constexpr std::string_view save = R"lua(
text = format('[%d,%s,%d,%d,%s,%s]', now, blockedText, whole, part, heldLimit, heldCount)
)lua";
};

}  // namespace ratekit::redis::detail
