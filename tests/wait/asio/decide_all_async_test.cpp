#include <optional>
#include <vector>

#include <ratekit/asio/limits.hpp>
#include <ratekit/ratekit.hpp>

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/io_context.hpp>

#include "support/catch.hpp"

TEST_CASE("asyncDecideAll takes from all limits or from none") {
  TokenBucket total{5};
  TokenBucket part{1};
  boost::asio::io_context io;
  std::vector<Decision> decisions;
  for (int i = 0; i < 2; ++i) {
    asyncDecideAll(io.get_executor(), {need(total, 2), need(part)},
                   [&](boost::system::error_code /*error*/, Decision decision) { decisions.push_back(decision); });
  }
  io.run();
  REQUIRE(decisions.size() == 2);
  CHECK(decisions[0].allowed);
  CHECK(decisions[1].index == 1);
  CHECK(total.available() == 3);
}

TEST_CASE("asyncWaitAll takes from all limits once the slowest has room") {
  const ManualClock clock;
  TokenBucket fast{5, perSecond(5), clock};
  TokenBucket slow{1, perSecond(1), clock};
  REQUIRE(slow.consume());
  boost::asio::io_context io;
  std::optional<boost::system::error_code> ended;
  boost::asio::cancellation_signal cancel;
  const auto onEnd = [&](boost::system::error_code error) { ended = error; };
  asyncWaitAll(io.get_executor(), {need(fast, 2), need(slow)},
               boost::asio::bind_cancellation_slot(cancel.slot(), onEnd));
  clock.advance(1s - 1ns);
  io.poll();
  REQUIRE_FALSE(ended);

  SECTION("and not before") {
    clock.advance(1ns);
    io.run();
    CHECK(ended == boost::system::error_code{});
    CHECK(fast.available() == 3);
    CHECK(slow.available() == 0);
  }
  SECTION("or from none, if it is cancelled") {
    cancel.emit(boost::asio::cancellation_type::terminal);
    io.run();
    CHECK(ended == boost::system::error_code{boost::asio::error::operation_aborted});
    CHECK(fast.available() == 5);
  }
}

TEST_CASE("asyncWaitAll refuses a list that can never fit, and admits an empty one") {
  TokenBucket large{5};
  TokenBucket small{1};
  boost::asio::io_context io;
  std::optional<boost::system::error_code> tooLarge;
  std::optional<boost::system::error_code> empty;
  asyncWaitAll(io.get_executor(), {need(large, 2), need(small, 2)}, [&](auto error) { tooLarge = error; });
  asyncWaitAll(io.get_executor(), {}, [&](auto error) { empty = error; });
  io.run();
  CHECK(tooLarge == boost::system::error_code{boost::asio::error::invalid_argument});
  CHECK(large.available() == 5);
  CHECK(empty == boost::system::error_code{});
}
