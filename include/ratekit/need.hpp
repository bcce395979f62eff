#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <ratekit/detail/front/limiter_access.hpp>
#include <ratekit/keyed_limiter.hpp>

namespace ratekit {

namespace detail {
struct NeedAccess;

template <class L>
concept SingleLimiter = requires(L& limiter) {
  LimiterAccess::operation(limiter);
};
}  // namespace detail

/// One limit and a cost, for `decideAll` and `waitAll`. Make it with `need`. It holds a copy of the key and refers to
/// the limiter, and can be kept and used again from any thread.
class Need {
 private:
  friend detail::NeedAccess;

  Need(const detail::Operation& operation, detail::Count n) noexcept
      : store_{operation.store}, key_{operation.key}, n_{n} {
    if (operation.policy != nullptr) policy_ = *operation.policy;
  }

  detail::Store* store_;
  detail::KeyRef key_;
  detail::Count n_;
  std::optional<Policy> policy_;
  std::optional<std::string> text_;   // the key, if it is one
  std::shared_ptr<const void> kept_;  // a key of another type, or a store that is shared
};

namespace detail {
struct NeedAccess {
  static Need onSingle(const Operation& operation, Count n) noexcept { return {operation, n}; }

  template <KeyLike K>
  static Need onKey(const Operation& operation, Count n, std::shared_ptr<const void> store = nullptr) {
    Need need{operation, n};
    need.kept_ = std::move(store);
    if constexpr (StringKey<K>) {
      need.text_.emplace(operation.key.text().substr(0, maxKeyBytes + 1));  // enough to be refused as too long
    } else if constexpr (!NumberKey<K>) {
      need.kept_ = std::make_shared<const K>(fromKeyRef<K>(operation.key));
      need.key_ = {need.kept_.get()};
    }
    return need;
  }

  /// A take that refers to `need`.
  static Operation operation(const Need& need, int index) noexcept {
    return {need.store_,
            need.text_ ? KeyRef::of(*need.text_) : need.key_,
            need.policy_ ? &*need.policy_ : nullptr,
            Verb::Take,
            need.n_,
            index};
  }
};
}  // namespace detail

template <detail::SingleLimiter L>
[[nodiscard]] Need need(L& limiter, detail::CountArg n = 1) {
  return detail::NeedAccess::onSingle(detail::LimiterAccess::operation(limiter), n.value);
}

template <class Key, class Clock>
[[nodiscard]] Need need(KeyedLimiter<Key, Clock>& limiter, detail::KeyView<Key> key, detail::CountArg n = 1) {
  return detail::NeedAccess::onKey<Key>(detail::LimiterAccess::operation(limiter, key), n.value);
}

}  // namespace ratekit
