// A gateway before a language model, on one thread: plans, requests and tokens a minute, a monthly quota, and
// settlement.
//
//   ratekit_llm_gateway --port 8080 [--redis redis://127.0.0.1:6379]
//   curl -i -H 'X-API-Key: pro-1' -d 'Tell me a story' http://127.0.0.1:8080/

#include <chrono>
#include <cstdint>
#include <iostream>
#include <optional>
#include <string>
#include <utility>

#include <CLI/CLI.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/write.hpp>

#include <ratekit/http/beast.hpp>

#include "limits.hpp"

namespace {

namespace asio = boost::asio;
namespace web = boost::beast::http;
namespace http = ratekit::http;
using asio::use_awaitable;
using asio::ip::tcp;

/// Stands for the model, which takes a while, and a token for each byte of the prompt. Returns the tokens.
asio::awaitable<std::int64_t> runModel(const std::string& prompt) {
  asio::steady_timer thinking{co_await asio::this_coro::executor, std::chrono::milliseconds{20}};
  co_await thinking.async_wait(use_awaitable);
  co_return static_cast<std::int64_t>(prompt.size());
}

/// A failed read or write throws, which ends the connection.
asio::awaitable<void> converse(tcp::socket socket, const http::Middleware& limits) {
  boost::beast::flat_buffer buffer;
  for (bool open = true; open;) {
    web::request<web::string_body> request;
    co_await web::async_read(socket, buffer, request, use_awaitable);
    const http::Verdict verdict = co_await http::asyncAdmit(limits, request, socket, use_awaitable);
    web::response<web::string_body> response{web::status::ok, request.version()};
    if (verdict) {
      const std::int64_t tokens = co_await runModel(request.body());
      co_await http::asyncSettle(socket.get_executor(), verdict, "tokens", tokens, use_awaitable);
      co_await http::asyncSettle(socket.get_executor(), verdict, "quota", tokens, use_awaitable);
      response.body() = std::to_string(tokens) + " tokens\n";
      http::addHeaders(verdict, response);
      response.keep_alive(request.keep_alive());
      response.prepare_payload();
    } else {
      response = http::refusal(verdict, request);
    }
    open = response.keep_alive();
    co_await web::async_write(socket, response, use_awaitable);
  }
}

asio::awaitable<void> listen(tcp::acceptor acceptor, const http::Middleware& limits) {
  while (true) {
    tcp::socket socket = co_await acceptor.async_accept(use_awaitable);
    asio::co_spawn(acceptor.get_executor(), converse(std::move(socket), limits), asio::detached);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app{"A gateway before a pretend language model, on loopback"};
  std::uint16_t port = 8080;
  std::string url;
  app.add_option("--port", port);
  app.add_option("--redis", url, "Keep the limits in Redis, such as redis://127.0.0.1:6379");
  CLI11_PARSE(app, argc, argv);

  std::optional<ratekit::redis::Client> client;
  if (!url.empty()) client.emplace(url);
  const http::Middleware limits{gateway::rules(client ? &*client : nullptr)};
  asio::io_context io{1};
  asio::co_spawn(io, listen({io, {asio::ip::address_v4::loopback(), port}}, limits),
                 [](const std::exception_ptr& error) {
                   if (error) std::rethrow_exception(error);
                 });
  io.run();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
