#pragma once

#include <array>
#include <string_view>

#include <ratekit/detail/algorithm/fixed_window.hpp>
#include <ratekit/detail/store/redis/scripts/frame.hpp>

namespace ratekit::redis::detail {

/// [changed, blocked, count]
inline constexpr std::string_view fixedWindowScript = R"lua(
local count = 0
if stored then changed, blocked, count = numbers(stored, 3) end

function usedAt(now) return windowsBetween(changed, now) == 0 and count or 0 end
function report(now) return 0, usedAt(now), now, now end
function take(now, amount) count = usedAt(now) + amount end

function giveBack(now, amount, takenAt)
  count = max(usedAt(now) - (windowsBetween(takenAt, now) == 0 and amount or 0), 0)
end

function untilRest(now) return count > 0 and left(now) or 0 end
function save(now) return format('[%.0f,%.0f,%.0f]', now, blocked, count) end
)lua";

template <>
struct Twin<ratekit::detail::FixedWindowAlgorithm> {
  static constexpr std::array parts{stringState, alignedWindows, fixedWindowScript};
};

}  // namespace ratekit::redis::detail
