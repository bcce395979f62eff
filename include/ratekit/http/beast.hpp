#pragma once

// The adapter for Boost.Beast. Link ratekit::beast.

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <boost/asio/async_result.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/http/message.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include <ratekit/detail/front/http/beast_request.hpp>
#include <ratekit/detail/wait/async_wait.hpp>
#include <ratekit/http/middleware.hpp>

namespace ratekit::http {

/// The verdict on a request that came over a TCP or unix `socket`. It needs only the header. Blocks through any delay.
template <class Fields, class Socket>
[[nodiscard]] Verdict admit(const Middleware& middleware, const boost::beast::http::request_header<Fields>& header,
                            const Socket& socket) {
  return detail::withRequest(header, socket, [&](const Request& request) { return middleware.admit(request); });
}

/// Like `admit`, but waits out a delay on a timer, and completes with `void(error_code, Verdict)`. If it is cancelled
/// during the delay, the request's place is given back. A rule in Redis still blocks for its round trip.
template <class Fields, class Socket, boost::asio::completion_token_for<void(boost::system::error_code, Verdict)> Token>
auto asyncAdmit(const Middleware& middleware, const boost::beast::http::request_header<Fields>& header, Socket& socket,
                Token&& token) {
  const auto start = [&middleware, &header, &socket](const boost::asio::any_io_executor& executor, auto handler) {
    struct Admission {
      std::shared_ptr<const detail::RuleSet> rules;
      detail::Charges charges;
      detail::ClockHolder<std::chrono::steady_clock> clock{{}};
    };
    const auto admission = std::make_shared<Admission>();
    admission->rules = detail::MiddlewareAccess::rules(middleware);
    Verdict verdict = detail::withRequest(header, socket, [&](const Request& request) {
      return detail::MiddlewareAccess::take(middleware, request, admission->charges);
    });
    const detail::Nanos delay = std::exchange(verdict.delay, {}).count();
    detail::Completion<> completion{executor, std::move(handler),
                                    [verdict]() mutable { return std::tuple{std::move(verdict)}; }};
    std::make_shared<detail::AsyncWait>(executor, admission, std::move(completion))
        ->sitOut(admission->charges.operations(), detail::ClockRef{admission->clock}, delay);
  };
  return boost::asio::async_initiate<Token, void(boost::system::error_code, Verdict)>(
      detail::Initiation{socket.get_executor(), start}, token);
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
