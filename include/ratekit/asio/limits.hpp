#pragma once

// Waiting for rate limits and deciding on them without blocking a thread. A part of asio.hpp and standalone_asio.hpp.

#include <utility>
#include <vector>

#include <ratekit/detail/keyed/lists/async_calls.hpp>
#include <ratekit/ratekit.hpp>

namespace ratekit {

namespace detail {

/// A `KeyedLimiter`, what its `with` returns, or a `redis::Limiter`.
template <class L>
concept KeyedNeedSource = requires(L& limiter, typename std::remove_cvref_t<L>::KeyParameter key) {
  need(limiter, key);
};

}  // namespace detail

/// `limiter.wait(n)`, which completes with `void(error_code)`; `invalid_argument` stands for a bad request. It shares
/// one line with blocking waiters.
template <detail::Algorithm A, class Clock, detail::asio::completion_token_for<detail::WaitSignature> Token>
auto asyncWait(const detail::asio::any_io_executor& executor, detail::BasicLimiter<A, Clock, Synchronized>& limiter,
               detail::CountArg n, Token&& token) {
  static_assert(detail::TimerClock<Clock>, "asyncWait needs a std::chrono clock, ManualClock or AnyClock");
  return detail::startWait(executor, {need(limiter, n)}, std::forward<Token>(token));
}

template <detail::KeyedNeedSource L, detail::asio::completion_token_for<detail::WaitSignature> Token>
auto asyncWait(const detail::asio::any_io_executor& executor, L&& limiter,
               typename std::remove_cvref_t<L>::KeyParameter key, detail::CountArg n, Token&& token) {
  using Clock = typename std::remove_cvref_t<L>::ClockParameter;
  static_assert(detail::TimerClock<Clock>, "asyncWait needs a std::chrono clock, ManualClock or AnyClock");
  return detail::startWait(executor, {need(limiter, key, n)}, std::forward<Token>(token));
}

/// `waitAll(needs)`, which completes with `void(error_code)`; `invalid_argument` stands for a bad request.
template <detail::asio::completion_token_for<detail::WaitSignature> Token>
auto asyncWaitAll(const detail::asio::any_io_executor& executor, std::vector<Need> needs, Token&& token) {
  return detail::startWait(executor, std::move(needs), std::forward<Token>(token));
}

/// `limiter.decide(key, n)`, which completes with `void(error_code, Decision)`.
template <detail::KeyedNeedSource L, detail::asio::completion_token_for<detail::DecideSignature> Token>
auto asyncDecide(const detail::asio::any_io_executor& executor, L&& limiter,
                 typename std::remove_cvref_t<L>::KeyParameter key, detail::CountArg n, Token&& token) {
  return detail::startDecide(executor, {need(limiter, key, n)}, std::forward<Token>(token));
}

/// `decideAll(needs)`, which completes with `void(error_code, Decision)`.
template <detail::asio::completion_token_for<detail::DecideSignature> Token>
auto asyncDecideAll(const detail::asio::any_io_executor& executor, std::vector<Need> needs, Token&& token) {
  return detail::startDecide(executor, std::move(needs), std::forward<Token>(token));
}

/// `takeAll(needs)`, which completes with `void(error_code, Ticket)`.
template <detail::asio::completion_token_for<detail::TakeSignature> Token>
auto asyncTakeAll(const detail::asio::any_io_executor& executor, std::vector<Need> needs, Token&& token) {
  return detail::startTake(executor, std::move(needs), std::forward<Token>(token));
}

/// `ticket.settle(index, cost)`, which completes with `void(error_code, bool isConfirmed)` and cannot be cancelled.
/// The ticket need not outlive it.
template <detail::asio::completion_token_for<detail::SettleSignature> Token>
auto asyncSettle(const detail::asio::any_io_executor& executor, Ticket& ticket, detail::CountArg index,
                 detail::CountArg cost, Token&& token) {
  return detail::startSettle(executor, detail::TicketAccess::prepare(ticket, index, cost), std::forward<Token>(token));
}

}  // namespace ratekit
