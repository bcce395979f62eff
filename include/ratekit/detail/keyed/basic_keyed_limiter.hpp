#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include <ratekit/detail/keyed/keyed_store.hpp>
#include <ratekit/detail/keyed/keyed_verbs.hpp>

namespace ratekit::detail {

/// The verbs of a keyed limiter in memory, whose two commonest go the short way.
template <class Self, KeyLike K, ClockLike Clock>
class BasicKeyedLimiter : public KeyedVerbs<Self, KeyView<K>, Clock> {
  using Verbs = KeyedVerbs<Self, KeyView<K>, Clock>;

 public:
  bool consume(KeyView<K> key, CountArg n = 1) const { return take<bool>(key, n); }
  Decision decide(KeyView<K> key, CountArg n = 1) const { return take<Decision>(key, n); }

  /// Answers as `consume` on each key in order, at one instant, would. Returns how many were admitted. Where the keys
  /// do not fit the cache it is several times as fast.
  std::size_t consumeEach(std::span<const KeyValue<K>> keys, std::span<bool> admitted) const {
    if (admitted.size() < keys.size()) {
      fail("consumeEach was given ", static_cast<Count>(keys.size()), " keys, but room for only ",
           static_cast<Count>(admitted.size()), " answers");
    }
    const auto& self = static_cast<const Self&>(*this);
    self.store().takeEach(keys, admitted, self.callPolicy());
    const std::span<bool> answers = admitted.first(keys.size());
    return static_cast<std::size_t>(std::count(answers.begin(), answers.end(), true));
  }

  /// Takes nothing. An invalid key has used none.
  [[nodiscard]] Usage usage(KeyView<K> key) const {
    const std::optional<Usage> found = this->findUsage(key);
    return found ? *found : Usage{.limit = static_cast<const Self&>(*this).capacity(key)};
  }

  // In memory these have nothing to confirm.
  void refund(KeyView<K> key, CountArg n = 1) const { Verbs::refund(key, n); }
  void refund(KeyView<K> key, CountArg n, TimePointOf<Clock> takenAt) const { this->giveBack(key, n, toTime(takenAt)); }
  void reset(KeyView<K> key) const { Verbs::reset(key); }

 private:
  template <class Answer>
  Answer take(const KeyView<K>& key, CountArg n) const {
    const auto& self = static_cast<const Self&>(*this);
    return self.store().template take<Answer>(key, self.callPolicy(), n.value);
  }
};

}  // namespace ratekit::detail
