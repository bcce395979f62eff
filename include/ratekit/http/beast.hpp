#pragma once

// The adapter for Boost.Beast. Link ratekit::beast.

#if defined(RATEKIT_STANDALONE_ASIO) || defined(RATEKIT_USES_STANDALONE_ASIO)
#error "ratekit: Beast needs Boost.Asio, but this source file uses ratekit with standalone Asio; split the file"
#endif

#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <boost/asio/async_result.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/http/message.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include <ratekit/detail/http/admission.hpp>
#include <ratekit/detail/http/async_verdict.hpp>
#include <ratekit/detail/http/beast_request.hpp>
#include <ratekit/detail/keyed/lists/async_calls.hpp>
#include <ratekit/http/middleware.hpp>

namespace ratekit::http {

/// The verdict on a request that came over a TCP or unix `socket`. It needs only the header. Blocks through any delay.
template <class Fields, class Socket>
[[nodiscard]] Verdict admit(const Middleware& middleware, const boost::beast::http::request_header<Fields>& header,
                            const Socket& socket) {
  return detail::withRequest(header, socket, [&](const Request& request) { return middleware.admit(request); });
}

/// Like `admit`, but blocks neither for Redis nor through a delay, and completes with `void(error_code, Verdict)`.
/// If it is cancelled, what the request took is given back.
template <class Fields, class Socket, boost::asio::completion_token_for<void(boost::system::error_code, Verdict)> Token>
auto asyncAdmit(const Middleware& middleware, const boost::beast::http::request_header<Fields>& header, Socket& socket,
                Token&& token) {
  const auto start = [&middleware, &header, &socket](const boost::asio::any_io_executor& executor, auto handler) {
    const auto job = detail::withRequest(header, socket, [&](const Request& request) {
      auto admission = std::make_shared<detail::Admission>(detail::MiddlewareAccess::rules(middleware), request,
                                                           detail::Admission::Delay::WaitOut);
      admission->keepArguments();
      return admission;
    });
    detail::Completion<> completion{executor, std::move(handler), [job] { return std::tuple{job->takeResult()}; }};
    const auto then = [&own = *job] { return own.next(); };
    const auto mayAsk = [&own = *job](const detail::Operation& refused) { return own.mayAsk(refused); };
    std::make_shared<detail::AsyncWait>(executor, job, std::move(completion),
                                        detail::AsyncWait::OnCancel::CompleteAtOnce)
        ->apply(job->first(), then, mayAsk);
  };
  return boost::asio::async_initiate<Token, void(boost::system::error_code, Verdict)>(
      detail::Initiation{socket.get_executor(), start}, token);
}

/// `verdict.settle(rule, cost)`, which completes with `void(error_code, bool isConfirmed)` and cannot be cancelled.
template <boost::asio::completion_token_for<detail::SettleSignature> Token>
auto asyncSettle(const boost::asio::any_io_executor& executor, const Verdict& verdict, std::string_view rule,
                 detail::CountArg cost, Token&& token) {
  return detail::startSettle(executor, detail::OpenCharges::prepare(detail::OpenCharges::of(verdict), rule, cost),
                             std::forward<Token>(token));
}

/// `verdict.finish(status)`, which waits neither to give a cost back nor to free a lease. It completes as `asyncSettle`
/// does.
template <boost::asio::completion_token_for<detail::SettleSignature> Token>
auto asyncFinish(const boost::asio::any_io_executor& executor, const Verdict& verdict, int status, Token&& token) {
  auto giveBack = detail::beginFinish(verdict, status);
  return detail::startSettle(executor, giveBack ? std::move(giveBack) : std::make_shared<detail::Adjustments>(),
                             std::forward<Token>(token));
}

/// Puts the verdict's headers on your response.
template <class Fields>
void addHeaders(const Verdict& verdict, boost::beast::http::response_header<Fields>& response) {
  for (const Header& header : verdict.headers) response.set({header.name.data(), header.name.size()}, header.value);
}

/// The response to a refused request that was read whole.
template <class Body, class Fields>
[[nodiscard]] auto refusal(const Verdict& verdict, const boost::beast::http::request<Body, Fields>& request) {
  namespace web = boost::beast::http;
  web::response<web::string_body> response{static_cast<web::status>(verdict.status), request.version(), verdict.body};
  addHeaders(verdict, response);
  response.set(web::field::content_type, verdict.contentType);
  response.keep_alive(request.keep_alive());
  response.prepare_payload();
  if (request.method() == web::verb::head) response.body().clear();
  return response;
}

/// The same for a request that may be read only in part. If so, `keep_alive()` is false: close the connection.
template <class Body, class Allocator>
[[nodiscard]] auto refusal(const Verdict& verdict, const boost::beast::http::request_parser<Body, Allocator>& parser) {
  auto response = refusal(verdict, parser.get());
  if (!parser.is_done()) response.keep_alive(false);
  return response;
}

}  // namespace ratekit::http
