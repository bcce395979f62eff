#pragma once

#include <ratekit/detail/front/keyed_verbs.hpp>
#include <ratekit/detail/store/memory/keyed_store.hpp>

namespace ratekit::detail {

/// The verbs of a keyed limiter in memory, whose two commonest go the short way.
template <class Self, KeyLike K, ClockLike Clock>
class BasicKeyedLimiter : public KeyedVerbs<Self, KeyView<K>, Clock> {
  using Verbs = KeyedVerbs<Self, KeyView<K>, Clock>;

 public:
  bool consume(KeyView<K> key, CountArg n = 1) const {
    return take(key, n, [n](AnyMeter& meter) RATEKIT_DETAIL_INLINE { return meter.consume(n.value); });
  }

  Decision decide(KeyView<K> key, CountArg n = 1) const {
    return take(key, n, [n](AnyMeter& meter) { return meter.decide(n.value); });
  }

  // In memory these have nothing to confirm.
  void refund(KeyView<K> key, CountArg n = 1) const { Verbs::refund(key, n); }
  void refund(KeyView<K> key, CountArg n, TimePointOf<Clock> takenAt) const { this->giveBack(key, n, toTime(takenAt)); }
  void reset(KeyView<K> key) const { Verbs::reset(key); }

 private:
  template <class Take>
  auto take(const KeyView<K>& key, CountArg n, Take verb) const {
    const auto& self = static_cast<const Self&>(*this);
    return self.store().takeDirectly(key, self.callPolicy(), verb, [&] {
      return static_cast<std::invoke_result_t<Take, AnyMeter&>>(decideTheLongWay(key, n));
    });
  }

  RATEKIT_DETAIL_NOINLINE Decision decideTheLongWay(const KeyView<K>& key, CountArg n) const {
    return Verbs::decide(key, n);
  }
};

}  // namespace ratekit::detail
