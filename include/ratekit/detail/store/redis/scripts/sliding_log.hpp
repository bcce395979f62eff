#pragma once

#include <array>
#include <string_view>

#include <ratekit/detail/algorithm/sliding_log.hpp>
#include <ratekit/detail/store/redis/scripts/frame.hpp>

namespace ratekit::redis::detail {

/// A list: [changed, blocked, total], then one [time, total before it] for each instant. Totals wrap at 2^52.
inline constexpr std::string_view slidingLogScript = R"lua(
local length = redis.call('LLEN', key)
local total, last = 0, max(length - 1, 0)
if length > 0 then changed, blocked, total = numbers(redis.call('LINDEX', key, 0), 3) end

local entries = {}
local function entry(i)
  entries[i] = entries[i] or {numbers(redis.call('LINDEX', key, i), 2)}
  return entries[i]
end

local function since(i) return i > last and 0 or (total - entry(i)[2]) % 2^52 end

-- The first index at which `reached` holds, or last + 1, at the cost of its logarithm.
local function search(reached)
  local low, high = 1, 1
  while high <= last and not reached(high) do low, high = high + 1, min(2 * high, last + 1) end
  while low < high do
    local middle = math.floor((low + high) / 2)
    if reached(middle) then high = middle else low = middle + 1 end
  end
  return low
end

local function firstLive(now) return search(function(i) return now - entry(i)[1] < period end) end
function usedAt(now) return since(firstLive(now)) end

-- The log boiled down to two entries: what must expire before n fits, and the rest.
function report(now)
  local first = firstLive(now)
  if first > last then return 0, 0, now, now end
  local room = max(limit - n - (isRequest and tonumber(ARGV[base + 11]) or 0), 0)
  local kept = max(search(function(i) return since(i) <= room end), first + 1)
  return since(first) - since(kept), since(kept), entry(kept - 1)[1], entry(last)[1]
end

local function append(time, before)
  if length == 0 then length = redis.call('RPUSH', key, '') end
  last = redis.call('RPUSH', key, format('[%.0f,%.0f]', time, before)) - 1
  entries[last] = {time, before}
end

function take(now, amount)
  if amount > 0 and (last == 0 or entry(last)[1] ~= now) then append(now, total) end
  total = (total + amount) % 2^52
end

-- Entries from..to, with `by` added to their totals.
local function shifted(from, to, by)
  local texts = redis.call('LRANGE', key, from, to)
  for i, text in ipairs(texts) do
    local time, before = string.match(text, '(.*),(.*)%]')
    texts[i] = format('%s,%.0f]', time, (before + by) % 2^52)
  end
  return texts
end

-- Entries in [emptied, later) give all they have, and the one before them the rest. Only differences of totals matter,
-- so either the older entries or the newer ones are rewritten, whichever is less work.
function giveBack(now, amount, takenAt)
  local later = search(function(i) return entry(i)[1] > takenAt end)
  local back = min(amount, usedAt(now) - since(later))
  if back <= 0 then return end
  local emptied = search(function(i) return since(i) - since(later) <= back end)
  if 3 * emptied < last - later then
    local older = shifted(1, emptied - 1, back)
    redis.call('LTRIM', key, later - emptied, -1)
    for i, text in ipairs(older) do redis.call('LSET', key, i, text) end
  else
    local newer = shifted(later, last, -back)
    redis.call('LTRIM', key, 0, emptied - 1)
    for i = 1, #newer, 1000 do redis.call('RPUSH', key, unpack(newer, i, min(i + 999, #newer))) end
    total = (total - back) % 2^52
  end
  last, entries = last - (later - emptied), {}
end

function untilRest(now) return last > 0 and max(period - (now - entry(last)[1]), 0) or 0 end

-- The newest expired entry becomes the head.
function save(now, ttl)
  local head = firstLive(now) - 1
  if length == 0 then redis.call('RPUSH', key, '') end
  redis.call('LSET', key, head, format('[%.0f,%.0f,%.0f]', now, blocked, total))
  if head > 0 then redis.call('LTRIM', key, head, -1) end
  if ttl then redis.call('PEXPIRE', key, ttl) else redis.call('PERSIST', key) end
end
)lua";

template <>
struct Twin<ratekit::detail::SlidingLogAlgorithm> {
  static constexpr std::array parts{slidingLogScript};
};

}  // namespace ratekit::redis::detail
