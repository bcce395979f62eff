#pragma once

// Waiting for a permit without blocking a thread. A part of asio.hpp and standalone_asio.hpp.

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include <ratekit/adaptive_limiter.hpp>
#include <ratekit/concurrency_limiter.hpp>
#include <ratekit/detail/wait/async_wait.hpp>
#include <ratekit/keyed_concurrency_limiter.hpp>

namespace ratekit {

namespace detail {
inline namespace RATEKIT_ASIO_NAMESPACE {

using AcquireSignature = void(ErrorCode, Permit);

inline void completeWith(Completion<Permit>& completion, Permit permit) {
  ErrorCode error;
  if (!permit) {
    const bool isBad = permit.reason() == Reason::Invalid || permit.reason() == Reason::TooLarge;
    error = isBad ? asio::error::invalid_argument : asio::error::try_again;
  }
  completion.complete(error, std::move(permit));
}

template <class S, class... Key>
void acquireOn(const asio::any_io_executor& executor, Completion<Permit> completion, asio::cancellation_slot slot,
               const std::shared_ptr<S>& semaphore, Count n, const Key&... key) {
  // A remote semaphore's wait begins with this very attempt, without blocking.
  Permit permit;
  if constexpr (!requires { S::isRemote; }) permit = semaphore->tryAcquire(key..., n);
  std::shared_ptr<typename S::Wait> wait;
  if (!permit && semaphore->isWorthWaiting(permit.reason())) {
    wait = std::make_shared<typename S::Wait>(semaphore, key..., n);
  }
  if (wait == nullptr || !wait->hasJoined()) {
    return asio::post(executor, [completion = std::move(completion), permit = std::move(permit)]() mutable {
      completeWith(completion, std::move(permit));
    });
  }

  auto finish = [completion = std::move(completion), wait](ErrorCode error) mutable {
    Permit outcome = wait->takePermit();
    wait.reset();  // so the handler finds the queue without it
    if (error == asio::error::operation_aborted) return completion.complete(error, Permit{});
    completeWith(completion, std::move(outcome));
  };
  Operation& operation = wait->operation();
  Completion<> finishing{executor, asio::bind_cancellation_slot(slot, std::move(finish))};
  std::make_shared<AsyncWait>(executor, std::move(wait), std::move(finishing))->wait({&operation, 1});
}

/// A deferred operation starts after its arguments are gone, so it owns its key.
template <class Key>
auto ownedKey(const Key& key) {
  return std::conditional_t<std::derived_from<Key, std::string_view>, std::string, Key>(key);
}

template <class Token, class S, class... Key>
auto startAsyncAcquire(const asio::any_io_executor& executor, Token&& token, std::shared_ptr<S> semaphore, Count n,
                       Key... key) {
  const auto start = [](const asio::any_io_executor& on, auto handler, const auto&... arguments) {
    const asio::cancellation_slot slot = asio::get_associated_cancellation_slot(handler);
    acquireOn(on, Completion<Permit>{on, std::move(handler)}, slot, arguments...);
  };
  return asio::async_initiate<Token, AcquireSignature>(Initiation{executor, start}, token, std::move(semaphore), n,
                                                       std::move(key)...);
}

}  // namespace RATEKIT_ASIO_NAMESPACE
}  // namespace detail

/// `limiter.acquire(n)` as an asynchronous operation that completes with `void(error_code, Permit)`. The error is
/// `operation_aborted` if it was cancelled, which costs nothing, `invalid_argument` for a bad request, or `try_again`
/// for a full queue or a store that is down. It shares one line with blocking waiters.
template <class Limiter, detail::asio::completion_token_for<detail::AcquireSignature> Token>
requires requires(const Limiter& limiter) { limiter.acquire(); }
auto asyncAcquire(const detail::asio::any_io_executor& executor, const Limiter& limiter, detail::CountArg n,
                  Token&& token) {
  const auto& semaphore = detail::SemaphoreAccess::of(limiter);
  if constexpr (requires { typename Limiter::KeyParameter; }) {
    return detail::startAsyncAcquire(executor, std::forward<Token>(token), semaphore, n.value, std::string{});
  } else {
    return detail::startAsyncAcquire(executor, std::forward<Token>(token), semaphore, n.value);
  }
}

template <class Limiter, detail::asio::completion_token_for<detail::AcquireSignature> Token>
auto asyncAcquire(const detail::asio::any_io_executor& executor, const Limiter& limiter,
                  typename Limiter::KeyParameter key, detail::CountArg n, Token&& token) {
  return detail::startAsyncAcquire(executor, std::forward<Token>(token), detail::SemaphoreAccess::of(limiter), n.value,
                                   detail::ownedKey(key));
}

}  // namespace ratekit
