#pragma once

#include <array>
#include <concepts>
#include <span>

#include <ratekit/detail/front/group.hpp>
#include <ratekit/detail/front/group_wait.hpp>
#include <ratekit/need.hpp>

namespace ratekit {

/// Takes from every limit, or from none, atomically. A limit named twice pays the sum.
///
/// Refused, it reports the limit with the longest `retryAfter`; admitted, the one with the smallest share remaining,
/// and the longest `delay`. `index` is that limit's position.
inline Decision decideAll(std::span<const Need> needs) {
  detail::Group group{needs};
  group.transact([] { return true; },
                 [&group] {
                   for (const detail::Group::Member& member : group.members()) {
                     if (member.n > 0) member.claim->book(member.now, member.n, detail::forever);
                   }
                 });
  return group.summary();
}

/// Blocks until all limits admit at once, and through any leaky delay. Throws on a bad request.
/// Later, smaller requests that wait do not starve this one.
inline void waitAll(std::span<const Need> needs) { detail::blockOn(detail::NeedList{needs}, {0}).valueOrThrow(); }

/// Like `waitAll`, but returns false, having taken nothing, after `timeout` or on a bad request.
[[nodiscard]] inline bool waitAllFor(detail::DurationArg timeout, std::span<const Need> needs) {
  return detail::blockOn(detail::NeedList{needs}, {0, timeout.timeout()}).admitted();
}

template <std::same_as<Need>... More>
Decision decideAll(const Need& first, const More&... more) {
  return decideAll(std::array{first, more...});
}

template <std::same_as<Need>... More>
void waitAll(const Need& first, const More&... more) {
  waitAll(std::array{first, more...});
}

template <std::same_as<Need>... More>
[[nodiscard]] bool waitAllFor(detail::DurationArg timeout, const Need& first, const More&... more) {
  return waitAllFor(timeout, std::array{first, more...});
}

#if RATEKIT_HAS_STOP_TOKEN
/// Like `waitAll`, but returns false, having taken nothing, on a stop or a bad request.
[[nodiscard]] inline bool waitAll(const std::stop_token& stop, std::span<const Need> needs) {
  return detail::blockOn(detail::NeedList{needs}, {0}, stop).admitted();
}

template <std::same_as<Need>... More>
[[nodiscard]] bool waitAll(const std::stop_token& stop, const Need& first, const More&... more) {
  return waitAll(stop, std::array{first, more...});
}
#endif

}  // namespace ratekit
