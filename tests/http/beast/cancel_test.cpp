#include <ratekit/http/beast.hpp>

#include <boost/asio/bind_cancellation_slot.hpp>

#include "support/catch.hpp"

TEST_CASE("a request that is cancelled during its delay gives its place back") {
  ManualClock clock;
  KeyedLimiter queue{Policy::parse("leaky-bucket 5/5s"), clock};
  const http::Middleware limits{{.limiter = queue, .key = http::sharedKey()}, {.clock = clock}};
  REQUIRE(queue.consume("shared", 2));
  boost::asio::io_context io;
  boost::asio::ip::tcp::socket socket{io};
  const boost::beast::http::request_header<> header;
  boost::asio::cancellation_signal cancel;
  boost::system::error_code ended;
  http::asyncAdmit(limits, header, socket,
                   boost::asio::bind_cancellation_slot(
                       cancel.slot(), [&](boost::system::error_code error, const http::Verdict&) { ended = error; }));
  io.poll();
  CHECK(queue.available("shared") == 2);
  cancel.emit(boost::asio::cancellation_type::terminal);
  io.run();
  CHECK(ended == boost::asio::error::operation_aborted);
  CHECK(queue.available("shared") == 3);
}

TEST_CASE("a verdict from asyncAdmit holds its permit, and one that finds none costs nothing") {
  KeyedLimiter rate{Policy::tokenBucket(10)};
  const http::Middleware limits{
      {{.limiter = http::InFlight{1}}, {.name = "rate", .limiter = rate, .key = http::sharedKey()}}};
  boost::asio::io_context io;
  boost::asio::ip::tcp::socket socket{io};
  const auto admit = [&] {
    http::Verdict verdict;
    http::asyncAdmit(limits, boost::beast::http::request_header<>{}, socket,
                     [&](auto, http::Verdict given) { verdict = std::move(given); });
    io.restart();
    io.run();
    return verdict;
  };
  {
    const http::Verdict held = admit();
    CHECK(held);
    CHECK(admit().status == 429);
    CHECK(rate.available("shared") == 9);
  }
  CHECK(admit());
}
