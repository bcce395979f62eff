#pragma once

#include <string_view>

namespace ratekit::redis::detail {

/// The port of `Ledger`. The frame declares it only in a call that concerns a ledger.
///
/// The record is [id, serials, refunded, time, whole, part, rate], then [first serial, open, whole, part] for each
/// step. Its key, `recordName`, is in the limit's own slot. Only a call that has declared it `creates` it: in a slot
/// that is migrating, any other could make a second one on the new node, which stops the migration. A call that has
/// not, such as one that turns out to bring a faster rate, updates a record that it finds.
///
/// Without a record it returns nil, and whether that is because it cannot be read.
inline constexpr std::string_view ledgerScript = R"lua(
local function loadLedger(key, period, creates)
  local name = 'ratekit:tickets:' .. (string.find(key, '{', 1, true) and key or '{' .. key .. '}')
  local stored = redis.pcall('GET', name)
  local ok, list = pcall(cjson.decode, stored or '')
  if not ok or type(list) ~= 'table' or #list % 4 ~= 3 or #list < 7 then
    if not creates then return nil, stored ~= false end
    local time = redis.call('TIME')
    list = {time[1] * 1e6 + time[2], 0, 0, 0, 0, 0, 0}
  end
  local self, steps = {id = list[1], refunded = list[3]}, {}
  for i = 8, #list, 4 do steps[#steps + 1] = {unpack(list, i, i + 3)} end

  local function isBelow(whole, part, otherWhole, otherPart)
    return whole < otherWhole or whole == otherWhole and part < otherPart
  end
  local function cap(step, whole, part)
    if isBelow(whole, part, step[3], step[4]) then step[3], step[4] = whole, part end
  end
  local function merge(i) steps[i - 1][2] = steps[i - 1][2] + table.remove(steps, i)[2] end

  function self.lowerTo(whole, part)
    while #steps > 1 and not isBelow(steps[#steps - 1][3], steps[#steps - 1][4], whole, part) do merge(#steps) end
    if #steps > 0 then cap(steps[#steps], whole, part) end
  end

  function self.observe(now, whole, part)
    self.lowerTo(less(period, list[5], list[6], muldiv(max(now - list[4], 0), list[7], period)))
    self.lowerTo(whole, part)
  end

  function self.open(parts, whole, part)
    list[2] = list[2] + 1
    steps[#steps + 1] = {list[2], parts, whole, part}
    self.lowerTo(whole, part)
    if #steps > 64 then
      local lowest, lowestWhole, lowestPart
      for i = 2, #steps do
        local riseWhole, risePart = less(period, steps[i][3], steps[i][4], steps[i - 1][3], steps[i - 1][4])
        if not lowest or isBelow(riseWhole, risePart, lowestWhole, lowestPart) then
          lowest, lowestWhole, lowestPart = i, riseWhole, risePart
        end
      end
      merge(lowest)
    end
    return list[2]
  end

  -- What a bucket gets back of n, or nil if the ticket is not known.
  function self.settle(serial, n)
    local own = #steps
    while own > 0 and steps[own][1] > serial do own = own - 1 end
    if own == 0 then return nil end
    local whole, part = steps[own][3], steps[own][4]
    if whole >= n then whole, part = n, 0 end
    for i = own, #steps do steps[i][3], steps[i][4] = less(period, steps[i][3], steps[i][4], whole, part) end
    for i = 1, own - 1 do cap(steps[i], steps[own][3], steps[own][4]) end
    steps[own][2] = steps[own][2] - 1
    if steps[own][2] == 0 then table.remove(steps, own) end
    return whole, part
  end

  function self.mark(now, whole, part, rate) list[4], list[5], list[6], list[7] = now, whole, part, rate end
  function self.noteRate(rate) list[7] = max(list[7], rate) end

  function self.save(ttl, isAtRest)
    if isAtRest or #steps == 0 then return redis.pcall('DEL', name) end
    list[3] = self.refunded
    local texts = {format('%d,%d,%d,%d,%d,%d,%d', unpack(list, 1, 7))}
    for i, step in ipairs(steps) do texts[i + 1] = format('%d,%d,%d,%d', unpack(step)) end
    local text = '[' .. table.concat(texts, ',') .. ']'
    if ttl then redis.pcall('SET', name, text, 'PX', ttl) else redis.pcall('SET', name, text) end
  end
  return self
end
)lua";

}  // namespace ratekit::redis::detail
