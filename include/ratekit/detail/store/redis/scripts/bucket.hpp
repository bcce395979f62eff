#pragma once

#include <array>
#include <string_view>

#include <ratekit/detail/algorithm/bucket.hpp>
#include <ratekit/detail/store/redis/scripts/frame.hpp>

namespace ratekit::redis::detail {

/// [changed, blocked, whole, part, capacity, count]: the level is whole + part / period. The settings are those that
/// it was filled under, whose rate it drains at.
inline constexpr std::string_view bucketScript = R"lua(
local count = ARGV[base + 6] + 0
local whole, part, heldLimit, rate = 0, 0, limit, count
if stored then changed, blocked, whole, part, heldLimit, rate = numbers(stored, 6) end
isFaster = count > rate

local function levelAt(now) return less(period, whole, part, muldiv(now - changed, rate, period)) end

function usedAt(now)
  local tokens, fraction = levelAt(now)
  return fraction > 0 and tokens + 1 or tokens
end

function report(now)
  local tokens, fraction = levelAt(now)
  return tokens, fraction, rate, 0
end

function take(now, amount, saturates)
  whole, part = levelAt(now)
  changed, whole = now, whole + amount
  if saturates and part > 0 then whole, part = whole + 1, 0 end
  if whole < 0 then whole, part = 0, 0 end
end

if heldLimit ~= limit or rate ~= count then
  function adopt(now)
    if rate ~= count then take(now, 0) end
    heldLimit, rate = limit, count
  end
end

-- Each function costs an allocation on every call, so a plain request goes without these.
if not isRequest or parts then
  function giveBack(now, amount) take(now, -amount) end

  function lower(now, tokens, fraction)
    take(now, 0)
    whole, part = less(period, whole, part, tokens, fraction)
  end

  -- The booking was made at `first`, and left the level at `second` and a part. In a queue with an `undelayed` level,
  -- one that others stand behind stays.
  function unbook(now)
    take(now, 0)
    local tokens, fraction = less(period, second, ARGV[base + 10] + 0, muldiv(max(now - first, 0), rate, period))
    local undelayed = tonumber(ARGV[base + 11])
    if undelayed then
      local above, aboveFraction = less(period, whole, part, max(tokens, undelayed), tokens >= undelayed and fraction or 0)
      if above + aboveFraction > 0 then return end
    end
    if tokens >= n then tokens, fraction = n, 0 end
    lower(now, tokens, fraction)
  end
end

function untilRest() return whole + part == 0 and 0 or (whole * period + part) / rate end

function save(now)
  local isOwn = heldLimit == limit and rate == count
  return format('[%.0f,%s,%.0f,%.0f,%s,%s]', now, blocked == -forever and '-10000000000000000' or format('%.0f', blocked), whole,
                part, isOwn and ARGV[base + 4] or format('%.0f', heldLimit), isOwn and ARGV[base + 6] or format('%.0f', rate))
end
)lua";

template <>
struct Twin<ratekit::detail::BucketAlgorithm> {
  static constexpr std::array parts{stringState, bucketScript};
};

}  // namespace ratekit::redis::detail
