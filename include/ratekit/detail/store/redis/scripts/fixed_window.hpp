#pragma once

#include <string_view>

namespace ratekit::redis::detail {

/// [changed, blocked, count]
inline constexpr std::string_view fixedWindowScript = R"lua(
local count = 0
if stored then changed, blocked, count = numbers(stored, 3) end

local function usedAt(now) return windowsBetween(changed, now) == 0 and count or 0 end
local function report(now) return 0, usedAt(now), now, now end
local function take(now, amount) count = usedAt(now) + amount end

local function giveBack(now, amount, takenAt)
  count = max(usedAt(now) - (windowsBetween(takenAt, now) == 0 and amount or 0), 0)
end

local function untilRest(now) return count > 0 and left(now) or 0 end
local function save(now, ttl) store(string.format('[%.0f,%.0f,%.0f]', now, blocked, count), ttl) end
)lua";

}  // namespace ratekit::redis::detail
