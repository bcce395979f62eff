#pragma once

#include <string_view>

// The script is `scriptHead`, the ledger, `scriptLoop`, the twin of each algorithm, and `scriptTail`. It judges every
// key of a call, and only then changes any, so the call is all or nothing.
//
// Lua's numbers are doubles, exact below 2^53. So times are microseconds, numbers are written with %.0f, and products
// go through muldiv. The script only gives the verdict and reports the state it saw; the Decision is made from that
// report in C++, by the same code as in memory.
//
// A twin loads `changed` and `blocked`, and defines these, for now >= changed:
//   usedAt(now)                the usage, rounded up
//   report(now)                four numbers; see `readReport`
//   take(now, n, saturates), giveBack(now, n, takenAt)
//   untilRest(now)             after one of those two
//   save(now, ttl)             after one of those two: returns the string to store, or stores by itself.
//                              ttl is in milliseconds, or nil for none
// A bucket also defines `adopt`, `unbook` and `lower` where a call needs them, and sets `isFaster`.
//
// Redis refuses a write for lack of memory only if it is a script's first, so the script adds before it deletes.

namespace ratekit::redis::detail {

inline constexpr std::string_view scriptHead = R"lua(
local max, min, fmod, format, forever = math.max, math.min, math.fmod, string.format, 1e16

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

-- One level of a bucket less another, or 0. A level is whole + part / period.
local function less(period, whole, part, otherWhole, otherPart)
  whole, part = whole - otherWhole, part - otherPart
  if part < 0 then whole, part = whole - 1, part + period end
  if whole < 0 then return 0, 0 end
  return whole, part
end

local function numbers(text, count)
  local ok, list = pcall(cjson.decode, text)
  ok = ok and type(list) == 'table' and #list == count
  for i = 1, count do ok = ok and type(list[i]) == 'number' end
  if not ok then error('the key holds no ratekit state of format 1') end
  return unpack(list)
end
)lua";

inline constexpr std::string_view scriptLoop = R"lua(
local reply, writes, admitted, serverTime = {0, 0, 0, 0, 0, 0, 0, 0, 0}, {}, true, nil
for index = 1, #KEYS do
  local key, base = KEYS[index], (index - 1) * 13
  local algorithm, verb, n, limit, period = ARGV[base + 1], ARGV[base + 2], ARGV[base + 3] + 0, ARGV[base + 4] + 0, ARGV[base + 5] + 0
  local supplied, first, second, parts
  if ARGV[base + 7] then
    supplied, first = tonumber(ARGV[base + 7]), tonumber(ARGV[base + 8])
    second, parts = tonumber(ARGV[base + 9]), tonumber(ARGV[base + 12])
  end
  if not supplied and not serverTime then
    local time = redis.call('TIME')
    serverTime = time[1] * 1e6 + time[2]
  end
  local clock = supplied or serverTime
  local isRequest = verb == 'take' or verb == 'peek' or verb == 'takeUpTo' or verb == 'peekUpTo'
  -- A waiter counts from the moment it was due.
  local at = isRequest and first and min(first, clock) or clock
  local changed, blocked = at, -forever
  local usedAt, report, take, giveBack, untilRest, save, adopt, unbook, lower, isFaster
  -- Whatever the key holds, a reset clears it.
  if verb == 'reset' then redis.call('DEL', key) end
)lua";

/// For the algorithms whose state is one string.
inline constexpr std::string_view stringState = R"lua(
local stored = redis.call('GET', key)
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
  local slot = index == 1 and 0 or #reply
  reply[slot + 1], reply[slot + 2], reply[slot + 3], reply[slot + 4], reply[slot + 5] = 0, clock, at, now, blocked
  reply[slot + 6], reply[slot + 7], reply[slot + 8], reply[slot + 9] = report(now)
  if parts and verb == 'take' then reply[slot + 10], reply[slot + 11], reply[slot + 12] = 0, 0, 0 end

  -- A policy that comes with a call never cuts usage: the twin of judgeUnderCallPolicy.
  if verb == 'takeUpTo' or verb == 'peekUpTo' then n = min(n, free) end
  local fits = n == 0 or n + (tonumber(ARGV[base + 11]) or 0) <= free
  if adopt and (isFaster or n > 0 and (isRequest and fits or verb == 'charge' and used <= limit)) then adopt(now) end
  if isRequest and second and fits and n > 0 then
    -- A waiter with `second` left must be due by then, and be through any delay.
    local deadline = clock + second
    fits = min(now, clock) <= deadline and usedAt(deadline + max(now - clock, 0)) <= ARGV[base + 10] + 0
  end
  if isRequest and not fits then admitted = false end

  local takes = (verb == 'take' or verb == 'takeUpTo') and n > 0
  if takes or verb ~= 'peek' and verb ~= 'peekUpTo' and (isFaster or not isRequest) then
    writes[#writes + 1] = function()
      local opens = parts and takes and admitted
      local concerns = opens or not (isRequest or verb == 'charge' or verb == 'block')
      local ledger = (concerns or isFaster) and loadLedger(key, period, opens)
      local level = ledger and function()
        if unbook or adopt then return report(now) end
        return 0, 0, 0
      end
      if ledger and isFaster then ledger.noteRate(select(3, level())) end
      if ledger and concerns then ledger.observe(now, level()) end

      if takes and admitted then
        -- A batch takes at most an eighth of the rest, so that batches shrink as the allowance runs low.
        reply[slot + 1] = n + min(tonumber(ARGV[base + 13]) or 0, math.floor((free - n) / 8))
        take(now, reply[slot + 1])
        if opens then reply[slot + 10], reply[slot + 11], reply[slot + 12] = ledger.id, ledger.open(parts, level()), ledger.refunded end
      elseif isRequest then
        if not isFaster then return end
        take(now, 0)
      elseif verb == 'charge' then
        local room = max(limit + 1e15 - used, 0)
        take(now, min(n, room), n > room)
      elseif verb == 'refund' then
        giveBack(now, n, first and min(clock - first, now) or now)
        if ledger then ledger.refunded = (ledger.refunded + min(n, 1e15)) % 2^52 end
      elseif verb == 'settle' then
        local whole, part
        if ledger and ledger.id == second then whole, part = ledger.settle(ARGV[base + 10] + 0, n) end
        if not whole then return end
        if lower then
          lower(now, whole, part)
        else
          giveBack(now, max(min(n, parts - (ledger.refunded - ARGV[base + 11]) % 2^52), 0), min(first, now))
        end
      elseif verb == 'undo' then
        if unbook then unbook(now) else giveBack(now, n, min(first, now)) end
      elseif verb == 'block' then
        take(now, 0)
        blocked = max(blocked, min(now + first, forever))
      end

      local rest = max(untilRest(now), blocked - now)
      local ttl = nil
      if rest ~= math.huge and blocked ~= forever then
        -- The server cannot know how fast a supplied clock runs.
        ttl = format('%.0f', min(max(math.ceil((rest + max(now - clock, 0)) / 1000), supplied and 86400000 or 1), 9e15))
      end
      local text = rest > 0 and save(now, ttl)
      if rest <= 0 then redis.call('DEL', key) end
      if text and ttl then redis.call('SET', key, text, 'PX', ttl) elseif text then redis.call('SET', key, text) end
      if ledger and concerns then
        ledger.lowerTo(level())
        ledger.mark(now, level())
      end
      if ledger then ledger.save(ttl, rest <= 0) end
    end
  end
end

for i = 1, #writes do writes[i]() end
return reply
)lua";

/// The Lua twin of the algorithm `A`, in parts. There is no general one, so a missing twin does not compile.
template <class A>
struct Twin;

}  // namespace ratekit::redis::detail
