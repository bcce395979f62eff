#pragma once

#include <string_view>

// A script is `scriptHead`, one algorithm, and `scriptTail`: the twin of Meter.
//
// Lua's numbers are doubles, exact below 2^53. So times are microseconds, numbers are written with %.0f, and products
// go through muldiv. A script only gives the verdict and reports the state it saw; the Decision is made from that
// report in C++, by the same code as in memory.
//
// An algorithm loads `changed` and `blocked`, and defines these, for now >= changed:
//   usedAt(now)                the usage, rounded up
//   report(now)                four numbers; see `Report`
//   take(now, n, saturates), giveBack(now, n, takenAt)
//   untilRest(now)             after one of those two
//   save(now, ttl)             after one of those two; ttl is in milliseconds, or nil for none
//
// Redis refuses a write for lack of memory only if it is a script's first, so scripts add before they delete.

namespace ratekit::redis::detail {

inline constexpr std::string_view scriptHead = R"lua(
local key, verb, n, limit, period = KEYS[1], ARGV[1], ARGV[2] + 0, ARGV[3] + 0, ARGV[4] + 0
local max, min, ceil, fmod, forever = math.max, math.min, math.ceil, math.fmod, 1e16

local clock = tonumber(ARGV[6])
if not clock then
  local time = redis.call('TIME')
  clock = time[1] * 1e6 + time[2]
end
-- A waiter counts from the moment it was due.
local at = ARGV[7] and min(tonumber(ARGV[7]) or clock, clock) or clock
local changed, blocked, reconfigured = at, -forever, false

-- a * b / c as quotient and remainder, for c < 2^45. A quotient too large to be exact is larger than any count.
local function muldiv(a, b, c)
  if a * b < 2^53 then
    local rest = fmod(a * b, c)
    return (a * b - rest) / c, rest
  end
  local small, digit = fmod(b, c), a % 128
  local high, rest = muldiv((a - digit) / 128, small, c)
  local low, remainder = muldiv(rest * 128 + digit * small, 1, c)
  return a * ((b - small) / c) + high * 128 + low, remainder
end

local function numbers(text, count)
  local ok, list = pcall(cjson.decode, text)
  if not ok or type(list) ~= 'table' or #list ~= count then error('the key holds no ratekit state of format 1') end
  return unpack(list)
end
)lua";

/// For the algorithms whose state is one string.
inline constexpr std::string_view stringState = R"lua(
local stored = redis.call('GET', key)

local function store(text, ttl)
  if ttl then redis.call('SET', key, text, 'PX', ttl) else redis.call('SET', key, text) end
end
)lua";

/// For the algorithms whose windows are [kw, (k+1)w).
inline constexpr std::string_view alignedWindows = R"lua(
local function left(time)
  local offset = fmod(time, period)
  return offset < 0 and -offset or period - offset
end

local function windowsBetween(from, to)
  local past = to - from - left(from)
  return past < 0 and 0 or past < period and 1 or 2
end
)lua";

inline constexpr std::string_view scriptTail = R"lua(
local now = max(at, changed)
local used = usedAt(now)
local free = now < blocked and 0 or max(limit - used, 0)
local reply = {0, clock, at, now, blocked, report(now)}
local span = tonumber(ARGV[8])

if verb == 'decide' and n > 0 and n <= free then
  -- A waiter with `span` left must be due by then, and be through any delay.
  local deadline = span and clock + span
  if not span or min(now, clock) <= deadline and usedAt(deadline + max(now - clock, 0)) <= ARGV[9] + 0 then
    reply[1] = n
    take(now, n)
  end
elseif verb == 'upTo' and min(n, free) > 0 then
  reply[1] = min(n, free)
  take(now, reply[1])
elseif verb == 'charge' then
  local room = max(limit + 1e15 - used, 0)
  take(now, min(n, room), n > room)
elseif verb == 'refund' then
  giveBack(now, n, span and min(clock - span, now) or now)
elseif verb == 'cancel' then
  -- Had anyone booked since, the queue would not be empty when this booking is through, at the time `span`.
  giveBack(now, usedAt(max(span, now)) == 0 and n or 0, now)
elseif verb == 'block' then
  take(now, 0)
  blocked = max(blocked, min(now + span, forever))
elseif verb == 'reset' then
  redis.call('DEL', key)
  return reply
end

if verb == 'peek' then return reply end
if (verb == 'decide' or verb == 'upTo') and reply[1] == 0 then
  if not reconfigured then return reply end
  take(now, 0)
end

local rest = max(untilRest(now), blocked - now)
if rest <= 0 then
  redis.call('DEL', key)
elseif rest == math.huge or blocked == forever then
  save(now, nil)
else
  -- The server cannot know how fast a supplied clock runs.
  local ttl = max(ceil((rest + max(now - clock, 0)) / 1000), tonumber(ARGV[6]) and 86400000 or 1)
  save(now, string.format('%.0f', min(ttl, 9e15)))
end
return reply
)lua";

}  // namespace ratekit::redis::detail
