#pragma once

#include <string_view>

namespace ratekit::redis::detail {

/// [changed, blocked, whole, part, capacity, count]: the level is whole + part / period. The settings are kept so that
/// a call with other ones can act as `reconfigure` does.
inline constexpr std::string_view bucketScript = R"lua(
local count = ARGV[5] + 0
local whole, part, oldLimit, oldCount = 0, 0, limit, count
if stored then changed, blocked, whole, part, oldLimit, oldCount = numbers(stored, 6) end

local function levelAt(now, rate)
  local tokens, fraction = muldiv(now - changed, rate, period)
  tokens, fraction = whole - tokens, part - fraction
  if fraction < 0 then tokens, fraction = tokens - 1, fraction + period end
  if tokens < 0 then return 0, 0 end
  return tokens, fraction
end

if oldLimit ~= limit or oldCount ~= count then
  whole, part = levelAt(max(at, changed), oldCount)
  changed, reconfigured = max(at, changed), true
  if limit < oldLimit and whole >= oldLimit then
    whole = whole - oldLimit + limit
  elseif limit < oldLimit and whole >= limit then
    whole, part = limit, 0
  end
end

local function usedAt(now)
  local tokens, fraction = levelAt(now, count)
  return fraction > 0 and tokens + 1 or tokens
end

local function report(now) return levelAt(now, count) end

local function take(now, amount, saturates)
  whole, part = levelAt(now, count)
  whole = whole + amount
  if saturates and part > 0 then whole, part = whole + 1, 0 end
  if whole < 0 then whole, part = 0, 0 end
end

local function giveBack(now, amount) take(now, -amount) end

local function untilRest()
  return whole + part == 0 and 0 or (whole * period + part) / count
end

local function save(now, ttl)
  store(string.format('[%.0f,%.0f,%.0f,%.0f,%s,%s]', now, blocked, whole, part, ARGV[3], ARGV[5]), ttl)
end
)lua";

}  // namespace ratekit::redis::detail
