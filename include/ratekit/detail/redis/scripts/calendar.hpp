#pragma once

#include <string_view>

#include <ratekit/detail/algorithm/calendar.hpp>
#include <ratekit/detail/redis/scripts/fixed_window.hpp>

namespace ratekit::redis::detail {

/// A fixed window with the periods of a calendar. Its anchor comes in place of a count.
template <>
struct LuaPort<ratekit::detail::CalendarAlgorithm> : LuaPort<ratekit::detail::FixedWindowAlgorithm> {
  static constexpr std::string_view windows = R"lua(
local floor, anchor = math.floor, countText + 0
local start, offset = floor(anchor / 4096), (anchor % 4096 - 2048) * 60

-- Months are numbered from March of the year 0, which puts a leap day last in its year.
local function firstDayOf(month)
  local year = floor(month / 12)
  return 365 * year + floor(year / 4) - floor(year / 100) + floor(year / 400) + floor((153 * (month % 12) + 2) / 5) - 719468
end

local function monthOf(second)
  local day = floor((second + offset) / 86400)
  local month = floor((day + 719468) / 30.436875) - 1
  while firstDayOf(month + 1) <= day do month = month + 1 end
  return month, day
end

local function endOf(second)
  local length = period / 1e6
  if length < 2e6 then return second + length - (second - start) % length end
  local step, firstMonth, firstDay = length > 3e7 and 12 or 1, monthOf(start)
  local month = monthOf(second)
  month = month - (month - firstMonth) % step
  while true do
    local day = min(firstDayOf(month) + firstDay - firstDayOf(firstMonth), firstDayOf(month + 1) - 1)
    local boundary = start + (day - firstDay) * 86400
    if boundary > second then return boundary end
    month = month + step
  end
end

local function left(time)
  local fraction = math.fmod(math.fmod(time, 1e6) + 1e6, 1e6)
  local second = (time - fraction) / 1e6
  return (endOf(second) - second) * 1e6 - fraction
end
)lua";
};

}  // namespace ratekit::redis::detail
