#pragma once

// Waiting on an http::Pacer without blocking a thread. A part of asio.hpp and standalone_asio.hpp.

#include <memory>
#include <tuple>
#include <utility>

#include <ratekit/detail/wait/async_wait.hpp>
#include <ratekit/http/pacer.hpp>

namespace ratekit::http {

/// `pacer.start(tokens)` as an asynchronous operation that completes with `void(error_code, Pacer::Call)`. The error is
/// `operation_aborted` if it was cancelled, or `invalid_argument` for negative tokens; the call is then false. It
/// shares one line with blocking callers. The pacer must last until the operation has started.
template <detail::asio::completion_token_for<void(detail::ErrorCode, Pacer::Call)> Token>
auto asyncStart(const detail::asio::any_io_executor& executor, Pacer& pacer, detail::TokensArg tokens, Token&& token) {
  const auto start = [&pacer, tokens](const detail::asio::any_io_executor& on, auto handler) {
    struct Pending {
      Pacer::Call call;  // frees its place if the operation is abandoned
      detail::Operation operation;
    };
    const auto pending = std::make_shared<Pending>();
    pending->operation = detail::PacerAccess::prepare(pacer, pending->call, tokens);
    detail::Completion<> completion{on, std::move(handler), [pending] { return std::tuple{std::move(pending->call)}; }};
    std::make_shared<detail::AsyncWait>(on, pending, std::move(completion))->wait({&pending->operation, 1});
  };
  return detail::asio::async_initiate<Token, void(detail::ErrorCode, Pacer::Call)>(detail::Initiation{executor, start},
                                                                                   token);
}

}  // namespace ratekit::http
