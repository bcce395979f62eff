#include <future>
#include <thread>

#include <ratekit/http/beast.hpp>

#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/use_future.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/write.hpp>

#include "support/adapter_checks.hpp"
#include "support/limiters.hpp"

namespace {

namespace web = boost::beast::http;
using boost::asio::ip::tcp;

/// Serves one connection at a time, asking `admit(header, socket)` before it reads a body.
template <class Stream, class Admit>
void serveConnection(Stream& socket, Admit admit) {
  boost::beast::flat_buffer buffer;
  boost::system::error_code error;
  for (bool open = true; open && !error;) {
    web::request_parser<web::string_body> parser;

    web::read_header(socket, buffer, parser, error);
    if (error) return;
    const http::Verdict verdict = admit(parser.get(), socket);
    web::response<web::string_body> response{web::status::ok, 11, "served"};
    if (verdict) {
      web::read(socket, buffer, parser, error);
      http::addHeaders(verdict, response);
      response.prepare_payload();
    } else {
      response = http::refusal(verdict, parser);
    }
    open = response.keep_alive();
    web::write(socket, response, error);
  }
}

template <class Stream>
http::Verdict admitOn(boost::asio::io_context& io, bool async, const http::Middleware& limits,
                      const web::request_header<>& header, Stream& socket) {
  if (!async) return http::admit(limits, header, socket);
  auto verdict = http::asyncAdmit(limits, header, socket, boost::asio::use_future);
  io.restart();
  io.run();
  return verdict.get();
}

}  // namespace

TEST_CASE("Beast is protected", "[threads]") {
  const bool async = GENERATE(false, true);
  const ManualClock clock = ManualClock::autoAdvancing();
  const http::Middleware limits = adapterRules(clock);
  boost::asio::io_context io;
  tcp::acceptor acceptor{io, {boost::asio::ip::address_v4::loopback(), 0}};
  const int port = acceptor.local_endpoint().port();

  std::atomic<bool> done = false;
  auto serving = std::async(std::launch::async, [&] {
    while (!done) {
      tcp::socket socket = acceptor.accept();
      serveConnection(socket, [&](const auto& header, auto& peer) { return admitOn(io, async, limits, header, peer); });
    }
  });
  const std::shared_ptr<void> stopAtEnd{nullptr, [&](void*) {
                                          done = true;
                                          Socket{}.connectTo(port);
                                        }};
  checkAnswers(port);
  CHECK(curl(port, "/users/a%2Fb/posts").status() == 429);
  CHECK(curl(port, "/users/a/b/posts").status() == 200);
  checkKeys(port);
  checkRefusedBody(port);
  checkRequestAfterRefusedBody(port);
  const auto start = std::chrono::steady_clock::now();
  checkDelay(port);
  if (async) {
    CHECK(std::chrono::steady_clock::now() - start >= 50ms);
  } else {
    CHECK(timeOf(clock) == 50ms);
  }
}

TEST_CASE("Beast believes a trusted proxy on a unix socket", "[threads]") {
  using boost::asio::local::stream_protocol;
  const bool async = GENERATE(false, true);
  const http::Middleware limits = adapterRules(ManualClock{});
  const Scratch scratch;
  boost::asio::io_context io;
  stream_protocol::acceptor acceptor{io, stream_protocol::endpoint{scratch / "socket"}};

  std::atomic<bool> done = false;
  auto serving = std::async(std::launch::async, [&] {
    while (!done) {
      stream_protocol::socket socket = acceptor.accept();
      serveConnection(socket, [&](const auto& header, auto& peer) { return admitOn(io, async, limits, header, peer); });
    }
  });
  const std::shared_ptr<void> stopAtEnd{nullptr, [&](void*) {
                                          done = true;
                                          curl(80, "/", "--max-time 1 --unix-socket " + (scratch / "socket"));
                                        }};
  checkUnixProxy(scratch / "socket");
}
