#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

#include "plan.hpp"

namespace simulation {

/// The first time from `from` on at which `holds`, which then stays true; or else `to`.
Micros firstTime(Micros from, Micros to, const auto& holds) {
  while (from < to) {
    const Micros middle = from + (to - from) / 2;
    holds(middle) ? to = middle : from = middle + 1;
  }
  return from;
}

/// One usage in one limit, by the algorithms' definitions. Windows keep every take and add them up.
struct Tally {
  struct Take {
    Micros time;
    Count n;
  };

  Limit limit;
  Micros time = 0;
  Count rate = 0;
  Count level = 0;  ///< of a bucket, in 1/period
  std::vector<Take> takes{};

  /// Rounded up.
  [[nodiscard]] Count usedAt(Micros later) const {
    Count sum = levelAt(later);
    for (const Take& each : takes) sum += each.n * weight(each, later);
    return (sum + limit.period - 1) / limit.period;
  }

  [[nodiscard]] Micros restsAt() const {
    return firstTime(time, time + 100 * day, [this](Micros later) { return usedAt(later) == 0; });
  }

  void advance(Micros later) {
    level = levelAt(later);
    time = later;
    std::erase_if(takes, [this](const Take& each) { return weight(each, time) == 0; });
  }

  /// Below 0, it gives back what was taken last.
  void add(Count n) {
    if (limit.isBucket()) {
      level = std::max<Count>(level + n * limit.period, 0);
    } else if (n > 0) {
      takes.push_back({time, n});
    }
    for (auto take = takes.rbegin(); n < 0 && take != takes.rend(); ++take) {
      const Count back = std::min(-n, take->n);
      take->n -= back;
      n += back;
    }
  }

  /// What `setPolicy` makes of it. A bucket is cut to the new capacity, and keeps its debt.
  [[nodiscard]] Tally converted(const Plan& from, const Plan& to) const {
    Tally result{to.limit, time, to.rate};
    if (to.limit.isBucket()) {
      const Count old = limit.isBucket() ? level : usedAt(time) * limit.period;
      const Count debt = std::max<Count>(old - from.capacity * limit.period, 0);
      const Count kept = std::min(old, to.capacity * limit.period + debt);
      result.level = (kept * to.limit.period + limit.period - 1) / limit.period;
    } else if (limit == to.limit || (!limit.isAligned() && limit.algorithm == to.limit.algorithm)) {
      result.takes = takes;
    } else {
      result.add(usedAt(time));
    }
    return result;
  }

 private:
  [[nodiscard]] Count levelAt(Micros later) const { return std::max<Count>(level - (later - time) * rate, 0); }

  [[nodiscard]] std::int64_t window(Micros at) const {
    if (limit.algorithm != Algorithm::Monthly) return at / limit.period;
    const std::chrono::year_month_day date{std::chrono::sys_days{std::chrono::days{(at - limit.anchor) / day}}};
    return std::int64_t{static_cast<int>(date.year())} * 12 + static_cast<unsigned>(date.month());
  }

  /// How much of a take still counts, in 1/period.
  [[nodiscard]] Count weight(const Take& take, Micros at) const {
    if (limit.algorithm == Algorithm::SlidingLog) return take.time > at - limit.period ? limit.period : 0;
    const std::int64_t age = window(at) - window(take.time);
    if (age == 1 && limit.algorithm == Algorithm::SlidingCounter) return limit.period - at % limit.period;
    return age == 0 ? limit.period : 0;
  }
};

}  // namespace simulation
