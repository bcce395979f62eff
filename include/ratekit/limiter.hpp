#pragma once

#include <concepts>
#include <cstdint>

#include <ratekit/decision.hpp>

namespace ratekit {

/// What every single limiter offers. This concept never grows, so a type of yours that meets it always will.
template <class L>
concept Limiter = requires(L& limiter, std::int64_t n) {
  { limiter.consume(n) } -> std::convertible_to<bool>;
  { limiter.decide(n) } -> std::convertible_to<Decision>;
  { limiter.peek(n) } -> std::convertible_to<Decision>;
  { limiter.consumeUpTo(n) } -> std::convertible_to<std::int64_t>;
  limiter.charge(n);
  limiter.refund(n);
  { limiter.available() } -> std::convertible_to<std::int64_t>;
  { limiter.capacity() } -> std::convertible_to<std::int64_t>;
  limiter.reset();
};

}  // namespace ratekit
