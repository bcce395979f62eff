#pragma once

// Waiting on a FairLimiter without blocking a thread. A part of asio.hpp and standalone_asio.hpp.

#include <memory>
#include <utility>

#include <ratekit/detail/wait/async_wait.hpp>
#include <ratekit/fair_limiter.hpp>

namespace ratekit {

/// `limiter.wait(key, n)` as an asynchronous operation that completes with `void(error_code)`: `operation_aborted` if
/// it was cancelled, or `invalid_argument` for a bad request. It shares one queue with blocking waiters. The limiter
/// must last until the operation has started.
template <class Key, class Clock, detail::asio::completion_token_for<void(detail::ErrorCode)> Token>
auto asyncWait(const detail::asio::any_io_executor& executor, FairLimiter<Key, Clock>& limiter,
               detail::KeyView<Key> key, detail::CountArg n, Token&& token) {
  static_assert(detail::TimerClock<Clock>, "asyncWait needs a std::chrono clock, ManualClock or AnyClock");
  const auto start = [&limiter, n](const detail::asio::any_io_executor& on, auto handler,
                                   const detail::OwnedKey<Key>& ownKey) {
    const auto request = detail::FairAccess::enqueueOnEventLoop(limiter, ownKey, n.value);
    std::make_shared<detail::AsyncWait>(on, request, detail::Completion<>{on, std::move(handler)})
        ->wait({&request->operation(), 1});
  };
  return detail::asio::async_initiate<Token, void(detail::ErrorCode)>(detail::Initiation{executor, start}, token,
                                                                      detail::OwnedKey<Key>(key));
}

}  // namespace ratekit
