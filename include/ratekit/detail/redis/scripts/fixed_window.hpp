#pragma once

#include <string_view>

#include <ratekit/detail/algorithm/fixed_window.hpp>
#include <ratekit/detail/redis/scripts/frame.hpp>

namespace ratekit::redis::detail {

/// [changed, blocked, count]
template <>
struct LuaPort<ratekit::detail::FixedWindowAlgorithm> : NothingToAdopt {
  /// Declares `left(time)`, how long the window of that time still lasts.
  static constexpr std::string_view windows = R"lua(
local function left(time) return period - time % period end
)lua";

  static constexpr std::string_view load = R"lua(
$windows
local count, stored = 0, verb ~= 'reset' and call('GET', key)
if stored then
  changed, blockedText, count = match(stored, '^%[(%-?%d+),(%-?%d+),(%d+)%]$')
  if not changed then return redis.error_reply(foreign) end
  changed, count = changed + 0, count + 0
end
)lua";

  static constexpr std::string_view advance = R"lua(
local count, remaining = count, left(changed) - (now - changed)
if remaining <= 0 then count, remaining = 0, nil end
local used = count
)lua";

  static constexpr std::string_view report = R"lua(local a, b, c, d, isUsual = 0, count, now, now, true)lua";

  static constexpr std::string_view take = R"lua(count = count + amount)lua";

  static constexpr std::string_view giveBack = R"lua(
if now - takenAt < left(takenAt) then count = max(count - amount, 0) end
)lua";

  static constexpr std::string_view untilRest = R"lua(local rest = count > 0 and (remaining or left(now)) or 0)lua";

  static constexpr std::string_view save = R"lua(text = format('[%d,%s,%d]', now, blockedText, count))lua";
};

}  // namespace ratekit::redis::detail
