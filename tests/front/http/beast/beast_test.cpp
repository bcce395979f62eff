#include <future>
#include <thread>

#include <ratekit/http/beast.hpp>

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
template <class Admit>
void converse(tcp::socket& socket, Admit admit) {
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
      converse(socket, [&](const auto& header, tcp::socket& peer) {
        if (!async) return http::admit(limits, header, peer);
        auto verdict = http::asyncAdmit(limits, header, peer, boost::asio::use_future);
        io.restart();
        io.run();
        return verdict.get();
      });
    }
  });
  const std::shared_ptr<void> stopAtEnd{nullptr, [&](void*) {
                                          done = true;
                                          Socket{}.connectTo(port);
                                        }};
  checkAnswers(port);
  checkKeys(port);
  checkRefusedBody(port);
  checkRequestAfterRefusedBody(port);
  const auto start = std::chrono::steady_clock::now();
  checkDelay(port);
  CHECK((async ? std::chrono::steady_clock::now() - start >= 50ms : timeOf(clock) == 50ms));
}
