#include <vector>

#include <ratekit/asio/pacer.hpp>

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/io_context.hpp>

#include "support/catch.hpp"

namespace pacer_options_test {

TEST_CASE("asynchronous calls keep to a policy, to limits on tokens and to a reported refusal") {
  const ManualClock clock;
  http::Pacer pacer{{.policy = Policy::parse("1/s")}, clock};
  boost::asio::io_context io;
  boost::asio::cancellation_signal cancel;
  std::vector<http::Pacer::Call> calls;
  std::vector<boost::system::error_code> errors;
  const auto keep = [&](boost::system::error_code error, http::Pacer::Call call) {
    if (error) errors.push_back(error);
    if (call) calls.push_back(std::move(call));
  };
  const auto startedAfter = [&](std::chrono::nanoseconds span) {
    clock.advance(span);
    io.restart();
    io.poll();
    return calls.size();
  };
  const http::Tokens tokens{.input = 5000, .output = 500};
  asyncStart(io.get_executor(), pacer, http::Tokens{.input = -1, .output = 5}, keep);
  asyncStart(io.get_executor(), pacer, tokens, keep);
  asyncStart(io.get_executor(), pacer, tokens, boost::asio::bind_cancellation_slot(cancel.slot(), keep));
  for (int i = 0; i < 2; ++i) asyncStart(io.get_executor(), pacer, tokens, keep);
  REQUIRE(startedAfter(0s) == 1);

  const std::vector<http::HeaderView> headers{{"anthropic-ratelimit-output-tokens-remaining", "600"},
                                              {"anthropic-ratelimit-output-tokens-reset", "1970-01-01T00:00:20Z"}};
  calls[0].finish(200, headers);
  cancel.emit(boost::asio::cancellation_type::terminal);
  CHECK(startedAfter(999ms) == 1);
  REQUIRE(startedAfter(1ms) == 2);
  CHECK(startedAfter(9s) == 2);
  calls[1].finishRefused(1min);
  CHECK(startedAfter(59s) == 2);
  CHECK(startedAfter(2s) == 3);
  REQUIRE(errors.size() == 2);
  CHECK(errors[0] == boost::asio::error::invalid_argument);
  CHECK(errors[1] == boost::asio::error::operation_aborted);
}

}  // namespace pacer_options_test
