#pragma once

#include <string_view>

#include <ratekit/detail/algorithm/sliding_log.hpp>
#include <ratekit/detail/redis/scripts/frame.hpp>

namespace ratekit::redis::detail {

/// A list: [changed, blocked, total], then one [time, total before it] for each instant. Totals wrap at 2^52.
template <>
struct LuaPort<ratekit::detail::SlidingLogAlgorithm> : NothingToAdopt {
  static constexpr std::string_view load = R"lua(
local length = verb ~= 'reset' and call('LLEN', key) or 0
local total, last = 0, length > 0 and length - 1 or 0
if length > 0 then
  changed, blockedText, total = match(call('LINDEX', key, '0'), '^%[(%-?%d+),(%-?%d+),(%d+)%]$')
  if not changed then return redis.error_reply(foreign) end
  changed, total = changed + 0, total + 0
end

-- The time of an entry, and the sum of it and all later ones.
local entries = {}
local function entry(i)
  if i > last then return 1 / 0, 0 end
  local known = entries[i]
  if not known then
    local time, before = match(call('LINDEX', key, format('%d', i)), '^%[(%-?%d+),(%d+)%]$')
    if not time then error(foreign) end
    known = {time + 0, before + 0}
    entries[i] = known
  end
  return known[1], (total - known[2]) % 2^52
end

-- The first entry that is later than `time` and whose sum is at most `sum`, or last + 1, at the cost of its logarithm.
local function search(time, sum)
  local low, high, isBounded = 1, 1, false
  while low < high or not isBounded do
    local i = isBounded and (low + high - (low + high) % 2) / 2 or high
    local itsTime, itsSum = entry(i)
    if i > last or itsTime > time and itsSum <= sum then
      high, isBounded = i, true
    else
      low = i + 1
      if not isBounded then high = min(2 * i, last + 1) end
    end
  end
  return low, entry(low)
end
)lua";

  static constexpr std::string_view advance = R"lua(local live, _, used = search(now - period, forever))lua";

  /// The log boiled down to two entries: what must expire before n fits, and the rest.
  static constexpr std::string_view report = R"lua(
local a, b, c, d, isUsual = 0, 0, now, now, false
if live <= last then
  local room = max(limit - n - reserved, 0)
  local kept = used <= room and live + 1 or search(-forever, room)
  _, b = entry(kept)
  a, c, d = used - b, entry(kept - 1), (entry(last))
end
)lua";

  static constexpr std::string_view take = R"lua(
if amount > 0 and (last == 0 or entry(last) ~= now) then
  if length == 0 then length = call('RPUSH', key, '') end
  last = call('RPUSH', key, format('[%d,%d]', now, total)) - 1
  entries[last] = {now, total}
end
total = (total + amount) % 2^52
)lua";

  static constexpr std::string_view giveBack = R"lua(
-- Entries from..to, with `by` added to their totals.
local function shifted(from, to, by)
  local texts = call('LRANGE', key, from, to)
  for i, text in ipairs(texts) do
    local time, before = match(text, '(.*),(.*)%]')
    texts[i] = format('%s,%d]', time, (before + by) % 2^52)
  end
  return texts
end

-- Entries in [emptied, later) give all they have, and the one before them the rest. Only differences of totals matter,
-- so either the older entries or the newer ones are rewritten, whichever is less work.
local later, _, sinceLater = search(takenAt, forever)
local back = min(amount, used - sinceLater)
if back > 0 then
  local emptied = search(-forever, sinceLater + back)
  if 3 * emptied < last - later then
    local older = shifted(1, emptied - 1, back)
    call('LTRIM', key, later - emptied, -1)
    for i, text in ipairs(older) do call('LSET', key, i, text) end
  else
    local newer = shifted(later, last, -back)
    call('LTRIM', key, 0, emptied - 1)
    for i = 1, #newer, 1000 do call('RPUSH', key, unpack(newer, i, min(i + 999, #newer))) end
    total = (total - back) % 2^52
  end
  last, entries = last - (later - emptied), {}
  live = search(now - period, forever)
end
)lua";

  static constexpr std::string_view untilRest = R"lua(
local rest = last > 0 and max(period - (now - entry(last)), 0) or 0
)lua";

  /// The newest expired entry becomes the head.
  static constexpr std::string_view save = R"lua(
local head = format('%d', live - 1)
if length == 0 then call('RPUSH', key, '') end
call('LSET', key, head, format('[%d,%s,%d]', now, blockedText, total))
if live > 1 then call('LTRIM', key, head, '-1') end
if ttl then call('PEXPIRE', key, ttl) else call('PERSIST', key) end
)lua";
};

}  // namespace ratekit::redis::detail
