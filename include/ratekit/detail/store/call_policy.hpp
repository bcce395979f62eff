#pragma once

#include <ratekit/detail/algorithm/any_algorithm.hpp>
#include <ratekit/detail/store/judge.hpp>

namespace ratekit::detail {

/// Judges an operation under the policy that came with it, on a key that was last charged under another. `meter` reads
/// `settings`, which start as the call's. Returns whether the key takes on the call's rate, if the operation is
/// committed.
///
/// Usage is never cut. A bucket takes on a faster rate at once, and a slower one only with a call that it has room for:
/// until then it drains at the rate that it was filled under.
RATEKIT_DETAIL_NOINLINE inline bool judgeUnderCallPolicy(AnyMeter& meter, AnySettings& settings, Count drainRate,
                                                         Operation& operation) {
  const Count ownRate = settings.numbers.count;
  const auto takesEffect = [&] {
    if (operation.verb == Verb::Charge) return operation.n > 0 && meter.used() <= meter.limit();
    return operation.isRequest() && operation.result.decision.allowed && operation.result.amount > 0;
  };
  if (settings.isBucket()) settings.numbers.count = drainRate;
  if (settings.numbers.count >= ownRate) {
    judge(meter, operation);
    if (settings.numbers.count == ownRate || !takesEffect()) return takesEffect();
  }
  meter.book(0);  // what has drained so far did so at the old rate
  settings.numbers.count = ownRate;
  judge(meter, operation);
  return true;
}

}  // namespace ratekit::detail
