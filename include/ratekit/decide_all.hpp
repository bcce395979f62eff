#pragma once

#include <concepts>
#include <span>

#include <ratekit/detail/keyed/lists/need_list.hpp>
#include <ratekit/need.hpp>

namespace ratekit {

/// Takes from every limit, or from none: atomically in memory, and in one Redis or one slot of a cluster. A limit named
/// twice pays the sum.
///
/// Refused, it reports the limit with the longest `retryAfter`; admitted, the one with the smallest share remaining,
/// and the longest `delay`. `index` is that limit's position.
inline Decision decideAll(std::span<const Need> needs) { return detail::decideOn(detail::operationsOf(needs)); }

/// Blocks until all limits admit at once, and through any leaky delay. Throws on a bad request.
/// Later, smaller requests that wait do not starve this one.
inline void waitAll(std::span<const Need> needs) { detail::waitOn(detail::operationsOf(needs), {}).valueOrThrow(); }

/// Like `waitAll`, but returns false, having taken nothing, after `timeout` or on a bad request.
[[nodiscard]] inline bool waitAllFor(detail::DurationArg timeout, std::span<const Need> needs) {
  return detail::waitOn(detail::operationsOf(needs), {timeout.timeout(), true}).admitted();
}

template <std::same_as<Need>... More>
Decision decideAll(const Need& first, const More&... more) {
  return detail::decideOn(detail::operationsOf(first, more...));
}

template <std::same_as<Need>... More>
void waitAll(const Need& first, const More&... more) {
  detail::waitOn(detail::operationsOf(first, more...), {}).valueOrThrow();
}

template <std::same_as<Need>... More>
[[nodiscard]] bool waitAllFor(detail::DurationArg timeout, const Need& first, const More&... more) {
  return detail::waitOn(detail::operationsOf(first, more...), {timeout.timeout(), true}).admitted();
}

#if RATEKIT_HAS_STOP_TOKEN
/// Like `waitAll`, but returns false, having taken nothing, on a stop or a bad request.
[[nodiscard]] inline bool waitAll(const std::stop_token& stop, std::span<const Need> needs) {
  return detail::waitOn(detail::operationsOf(needs), {detail::forever, true}, stop).admitted();
}

template <std::same_as<Need>... More>
[[nodiscard]] bool waitAll(const std::stop_token& stop, const Need& first, const More&... more) {
  return detail::waitOn(detail::operationsOf(first, more...), {detail::forever, true}, stop).admitted();
}
#endif

}  // namespace ratekit
