#pragma once

#include <memory>
#include <utility>

#include <ratekit/detail/front/claim.hpp>
#include <ratekit/detail/front/limiter_access.hpp>
#include <ratekit/keyed_limiter.hpp>

namespace ratekit {

namespace detail {
class Group;

template <class L>
concept SingleLimiter = requires(L& limiter) {
  LimiterAccess::handle(limiter).lockable();
};
}  // namespace detail

/// One limit and a cost, for `decideAll` and `waitAll`. Make it with `need`. It holds a copy of the key and refers to
/// the limiter, and can be kept and used again from any thread.
class Need {
 public:
  /// Use `need` instead.
  Need(std::shared_ptr<const detail::Claim> claim, detail::Count n) noexcept : claim_{std::move(claim)}, n_{n} {}

 private:
  friend detail::Group;

  std::shared_ptr<const detail::Claim> claim_;
  detail::Count n_;
};

template <detail::SingleLimiter L>
[[nodiscard]] Need need(L& limiter, detail::CountArg n = 1) {
  auto handle = detail::LimiterAccess::handle(limiter);
  return {std::make_shared<detail::ClaimOn<decltype(handle)>>(handle), n.value};
}

template <class Key, class Clock>
[[nodiscard]] Need need(KeyedLimiter<Key, Clock>& limiter, detail::KeyView<Key> key, detail::CountArg n = 1) {
  auto handle = detail::LimiterAccess::handle(limiter, key);
  return {std::make_shared<detail::KeyedClaim<decltype(handle)>>(std::move(handle)), n.value};
}

}  // namespace ratekit
