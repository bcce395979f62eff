#pragma once

#include <string_view>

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
local function usedAt(now) return since(firstLive(now)) end

-- The log boiled down to two entries: what must expire before n fits, and the rest.
local function report(now)
  local first = firstLive(now)
  if first > last then return 0, 0, now, now end
  local kept = max(search(function(i) return since(i) <= max(limit - n, 0) end), first + 1)
  return since(first) - since(kept), since(kept), entry(kept - 1)[1], entry(last)[1]
end

local function append(time, before)
  if length == 0 then length = redis.call('RPUSH', key, '') end
  last = redis.call('RPUSH', key, string.format('[%.0f,%.0f]', time, before)) - 1
  entries[last] = {time, before}
end

local function take(now, amount)
  if amount > 0 and (last == 0 or entry(last)[1] ~= now) then append(now, total) end
  total = (total + amount) % 2^52
end

local function giveBack(now, amount, takenAt)
  local later = search(function(i) return entry(i)[1] > takenAt end)
  local back = min(amount, usedAt(now) - since(later))
  if back <= 0 then return end
  local emptied = search(function(i) return since(i) - since(later) <= back end)
  local newer = redis.call('LRANGE', key, later, -1)
  redis.call('LTRIM', key, 0, emptied - 1)
  last, total = emptied - 1, (total - back) % 2^52
  for _, text in ipairs(newer) do
    local time, before = numbers(text, 2)
    append(time, (before - back) % 2^52)
  end
end

local function untilRest(now) return last > 0 and max(period - (now - entry(last)[1]), 0) or 0 end

-- The newest expired entry becomes the head.
local function save(now, ttl)
  local head = firstLive(now) - 1
  if length == 0 then redis.call('RPUSH', key, '') end
  redis.call('LSET', key, head, string.format('[%.0f,%.0f,%.0f]', now, blocked, total))
  if head > 0 then redis.call('LTRIM', key, head, -1) end
  if ttl then redis.call('PEXPIRE', key, ttl) else redis.call('PERSIST', key) end
end
)lua";

}  // namespace ratekit::redis::detail
