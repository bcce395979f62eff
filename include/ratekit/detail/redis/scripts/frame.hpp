#pragma once

#include <string_view>

// The frame of the script: what is the same for every algorithm. It judges every key of a call, and only then changes
// any, so the call is all or nothing. It only gives the verdict and reports the state it saw; the Decision is made from
// that report in C++, by the same code as in memory.
//
// Lua's numbers are doubles, exact below 2^53. So times are microseconds, and products go through muldiv.
//
// Redis runs the whole text on every call, and allocates each function and each variable that one captures. So an
// algorithm's `LuaPort` is not functions but statements, which script.hpp puts in place of `$name`:
//   $load       reads `key` into `changed`, `blockedText` and locals of its own, or returns the error `foreign`. A
//               reset reads nothing, so that it clears whatever the key holds
//   $advance    brings that state from `changed` to `now`, and declares `used`, the usage rounded up. It declares its
//               locals anew and assigns to none, so that the frame can also use it to look ahead
//   $report     declares a, b, c and d, and `isUsual` if the last two go without saying; see `readReport`
//   $take       adds `amount`
//   $giveBack   returns `amount`, which was taken at `takenAt`
//   $untilRest  declares `rest`, the time until nothing is used
//   $save       sets `text` to the string to store, or stores by itself. `ttl` is in milliseconds, or nil for none
// A bucket also has `whole`, `part` and `rate`, which the ledger follows, and sets `isFaster` if the call's rate is
// above that one. It takes on the call's policy in `$adopt`.
//
// Redis refuses a write for lack of memory only if it is a script's first, so the script adds before it deletes. And
// in a slot that is migrating, it cannot touch a key again that it has deleted.

namespace ratekit::redis::detail {

/// `apply` judges one key, calls itself for the next, and then makes its change, when all verdicts are in.
///
/// `keyBlock` is the end of a block that lies in another Redis key. The entry before this one has read it, with the
/// verb "look". Or an earlier call has, and it comes as one more argument after the last entry's.
inline constexpr std::string_view scriptFrame = R"lua(
local function apply(index, reply, admitted, serverTime, keyBlock)
  local ARGV, call, max, min, format, match = ARGV, redis.call, math.max, math.min, string.format, string.match
  local forever, unblocked, foreign = 1e16, '-10000000000000000', 'ERR the key holds no ratekit state of format 1'
  -- %d is much faster than %.0f, but goes through a C long, which is too narrow on a 32-bit server.
  if struct.size('l') < 8 then
    format = function(pattern, ...) return string.format(string.gsub(pattern, '%%d', '%%.0f'), ...) end
  end
  $arithmetic

  local key, base = KEYS[index], (index - 1) * 13
  local algorithm, limitText, countText, hasNext = ARGV[base + 1], ARGV[base + 2], ARGV[base + 4], ARGV[base + 15]
  local limit, period, n, verb = limitText + 0, ARGV[base + 3] + 0, ARGV[base + 5], ARGV[base + 6]
  n, verb = n and n ~= '' and n + 0 or 1, verb ~= '' and verb or 'take'
  local isRequest = verb == 'take' or verb == 'peek' or verb == 'takeUpTo' or verb == 'peekUpTo'
  -- The meaning of the first four depends on the verb; see `encodeArguments`.
  local first, second, third, fourth, parts, extra, supplied, blockLeft
  if ARGV[base + 7] then
    local function optional(text) return text and text ~= '' and text + 0 or nil end
    supplied, first, second = optional(ARGV[base + 7]), optional(ARGV[base + 8]), optional(ARGV[base + 9])
    third, fourth = optional(ARGV[base + 10]), optional(ARGV[base + 11])
    parts, extra = optional(ARGV[base + 12]), optional(ARGV[base + 13])
    if not hasNext then blockLeft = optional(ARGV[base + 14]) end
  end
  local reserved = isRequest and fourth or 0

  if not supplied and not serverTime then
    local time = call('TIME')
    serverTime = time[1] * 1e6 + time[2]
  end
  local clock = supplied or serverTime
  if blockLeft then keyBlock = min(blockLeft + (supplied and 0 or clock), forever) end
  -- A waiter counts from the moment it was due.
  local at = isRequest and first and min(first, clock) or clock
  local changed, blockedText, whole, part, rate, isFaster = at, unblocked, 0, 0, 0, false
  $algorithms
end

return apply(1, {0, 0, 0, 0, 0, 0, 0, 0, 0}, true)
)lua";

/// The rest of `apply`, once for each algorithm. It returns the reply, and whether the whole list is admitted.
inline constexpr std::string_view algorithmFrame = R"lua(
$load
local blocked = blockedText == unblocked and -forever or blockedText + 0
local refusesUntil = keyBlock and keyBlock > blocked and keyBlock or blocked
local now = at > changed and at or changed
$advance
local free = (now < refusesUntil or used > limit) and 0 or limit - used
local slot = index == 1 and 0 or #reply
$report
reply[slot + 1], reply[slot + 2], reply[slot + 3], reply[slot + 4] = 0, clock, a, b
if isUsual and at == clock and now == clock and refusesUntil <= now and not parts and slot == 0 and not hasNext then
  reply[5] = nil
else
  reply[slot + 5], reply[slot + 6], reply[slot + 7], reply[slot + 8], reply[slot + 9] = c, d, at, now, refusesUntil
end
if parts and verb == 'take' then reply[slot + 10], reply[slot + 11], reply[slot + 12] = 0, 0, 0 end

-- A policy that comes with a call never cuts usage: the port of judgeUnderCallPolicy.
if verb == 'takeUpTo' or verb == 'peekUpTo' then n = min(n, free) end
local fits = n == 0 or n + reserved <= free
local heldRate = rate
if isFaster and (verb == 'block' or verb == 'unblock') then isFaster = false end
if isFaster or n > 0 and (isRequest and fits or verb == 'charge' and used <= limit) then
  $adopt
end
if isRequest and second and fits and n > 0 then
  -- A waiter with `second` left must be due by then, and be through any delay.
  local deadline = clock + second
  fits = min(now, clock) <= deadline
  if fits then
    local changed, now = now, deadline + max(now - clock, 0)
    $advance
    fits = used <= third
  end
end
if isRequest and not fits then admitted = false end

if hasNext then
  local outcome
  outcome, admitted = apply(index + 1, reply, admitted, serverTime, verb == 'look' and blocked)
  if outcome ~= reply then return outcome end
end
local takes = admitted and (verb == 'take' or verb == 'takeUpTo') and n > 0
if not takes then
  local onlyLooks = verb == 'peek' or verb == 'peekUpTo' or verb == 'look'
  if onlyLooks or isRequest and not isFaster or verb == 'unblock' and blocked == -forever then return reply, admitted end
end

local opens = parts and takes
local concerns = opens or not (isRequest or verb == 'charge' and not parts or verb == 'block' or verb == 'unblock')
local ledger, isUnreadable
if concerns or rate ~= heldRate then
  $loadLedger
  ledger, isUnreadable = loadLedger(key, period, opens)
  -- The rate so far is news to a record that was on another node when the bucket took it on.
  if ledger then ledger.noteRate(max(rate, heldRate)) end
  if ledger and concerns then ledger.observe(now, whole, part) end
end

if takes or verb == 'charge' then
  local amount, saturates = n, false
  if takes then
    -- A batch takes at most an eighth of the rest, so that batches shrink as the allowance runs low.
    if extra then amount = n + min(extra, math.floor((free - n) / 8)) end
    reply[slot + 1] = amount
  else
    local room = max(limit + 1e15 - used, 0)
    amount, saturates = min(n, room), n > room
  end
  $take
  if opens then reply[slot + 10], reply[slot + 11], reply[slot + 12] = ledger.id, ledger.open(parts, whole, part), ledger.refunded end
elseif verb == 'refund' or verb == 'settle' or verb == 'undo' then
  local amount, takenAt, owed, owedPart = n, now
  if first then takenAt = min(verb == 'refund' and clock - first or first, now) end
  if verb == 'refund' and ledger then ledger.refunded = (ledger.refunded + min(n, 1e15)) % 2^52 end
  if verb == 'settle' then
    if isUnreadable or second == 0 then reply[slot + 1] = -1 end
    if ledger and ledger.id == second then owed, owedPart = ledger.settle(third, n) end
    if not owed then return reply, admitted end
    amount = max(min(n, parts - (ledger.refunded - fourth) % 2^52), 0)
  end
  $giveBack
elseif verb == 'block' then
  blocked = max(blocked, min(now + first, forever))
  blockedText = format('%d', blocked)
elseif verb == 'unblock' then
  blocked, blockedText = -forever, unblocked
end

$untilRest
if blocked - now > rest then rest = blocked - now end
local ttl, text
if rest < 1 / 0 and blocked ~= forever then
  local millis = (now > clock and rest + (now - clock) or rest) / 1000
  if millis % 1 > 0 then millis = millis - millis % 1 + 1 end
  -- The server cannot know how fast a supplied clock runs.
  local least = supplied and 86400000 or 1
  ttl = format('%d', millis < least and least or millis > 9e15 and 9e15 or millis)
end
if rest > 0 then
  $save
  if text and ttl then call('SET', key, text, 'PX', ttl) elseif text then call('SET', key, text) end
else
  call('DEL', key)
end
if ledger then
  if concerns then
    ledger.lowerTo(whole, part)
    ledger.mark(now, whole, part, rate)
  end
  ledger.save(ttl, rest <= 0)
end
return reply, admitted
)lua";

inline constexpr std::string_view arithmeticScript = R"lua(
-- a * b / c as quotient and remainder, for c < 2^45. A quotient too large to be exact is larger than any count.
local function muldiv(a, b, c)
  -- Lua's % is faster than fmod, and exact while its operands sum to less than 2^53.
  if a * b < 2^52 then
    local rest = a * b % c
    return (a * b - rest) / c, rest
  end
  local fmod = math.fmod
  local function wide(a, b)
    if a * b < 2^53 then
      local rest = fmod(a * b, c)
      return (a * b - rest) / c, rest
    end
    local small, digit = fmod(b, c), a % 128
    local high, rest = wide((a - digit) / 128, small)
    local low, remainder = wide(rest * 128 + digit * small, 1)
    return a * ((b - small) / c) + high * 128 + low, remainder
  end
  return wide(a, b)
end

-- One level of a bucket less another, or 0. A level is whole + part / period.
local function less(period, whole, part, otherWhole, otherPart)
  whole, part = whole - otherWhole, part - otherPart
  if part < 0 then whole, part = whole - 1, part + period end
  if whole < 0 then return 0, 0 end
  return whole, part
end
)lua";

/// The Lua port of the algorithm `A`. There is no general one, so a missing port does not compile.
template <class A>
struct LuaPort;

/// For a port whose state does not hold the policy.
struct NothingToAdopt {
  static constexpr std::string_view adopt{};
};

}  // namespace ratekit::redis::detail
