#pragma once

// Waiting without blocking a thread, for Boost.Asio 1.77 or later. Link ratekit::asio.

#include <memory>
#include <utility>

#include <boost/asio/async_result.hpp>

#include <ratekit/detail/wait/async_wait.hpp>
#include <ratekit/ratekit.hpp>

namespace ratekit {

namespace detail {

using WaitSignature = void(boost::system::error_code);

template <class Clock>
concept TimerClock = OwnClock<ClockOf<Clock>> || ChronoClock<ClockOf<Clock>>;

template <class Token>
auto startAsyncWait(const boost::asio::any_io_executor& executor, Need need, Token&& token) {
  const auto start = [](const boost::asio::any_io_executor& on, auto handler, Need wanted) {
    const auto list = std::make_shared<NeedList>(std::vector{std::move(wanted)});
    std::make_shared<AsyncWait>(on, list, Completion<>{on, std::move(handler)})->wait(list->operations());
  };
  return boost::asio::async_initiate<Token, WaitSignature>(Initiation{executor, start}, token, std::move(need));
}

}  // namespace detail

/// `limiter.wait(n)` as an asynchronous operation that completes with `void(error_code)`: `operation_aborted` if it was
/// cancelled, which costs nothing, or `invalid_argument` for a bad request. It shares one line with blocking waiters.
/// The limiter must outlive the operation, even one that its context abandons.
template <detail::Algorithm A, class Clock, boost::asio::completion_token_for<detail::WaitSignature> Token>
auto asyncWait(const boost::asio::any_io_executor& executor, detail::BasicLimiter<A, Clock, Synchronized>& limiter,
               detail::CountArg n, Token&& token) {
  static_assert(detail::TimerClock<Clock>, "asyncWait needs a std::chrono clock, ManualClock or AnyClock");
  return detail::startAsyncWait(executor, need(limiter, n), std::forward<Token>(token));
}

template <class Key, class Clock, boost::asio::completion_token_for<detail::WaitSignature> Token>
auto asyncWait(const boost::asio::any_io_executor& executor, KeyedLimiter<Key, Clock>& limiter,
               detail::KeyView<Key> key, detail::CountArg n, Token&& token) {
  static_assert(detail::TimerClock<Clock>, "asyncWait needs a std::chrono clock, ManualClock or AnyClock");
  return detail::startAsyncWait(executor, need(limiter, key, n), std::forward<Token>(token));
}

}  // namespace ratekit
