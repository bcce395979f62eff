#include <ratekit/asio.hpp>
#include <ratekit/http/beast.hpp>

#include <boost/asio/io_context.hpp>

#include "support/catch.hpp"
#include "support/redis_link.hpp"

namespace {

struct VerdictInAnOutage {
  using State = RedisLink::State;

  /// Starts an asynchronous call with a handler, and returns what that is told.
  bool outcomeOf(const auto& start) {
    std::optional<bool> outcome;
    start([&](boost::system::error_code /*error*/, bool isConfirmed) { outcome = isConfirmed; });
    io.restart();
    io.run();
    return outcome.value();
  }

  bool settle(std::int64_t cost) {
    if (!isAsync) return verdict.settle("tokens", cost);
    return outcomeOf([&](auto done) { http::asyncSettle(io.get_executor(), verdict, "tokens", cost, done); });
  }

  void finish(int status) {
    if (!isAsync) return verdict.finish(status);
    outcomeOf([&](auto done) { http::asyncFinish(io.get_executor(), verdict, status, done); });
  }

  RedisLink link;
  boost::asio::io_context io;
  bool isAsync = false;
  redis::Limiter limiter{link, Policy::parse("1000/h"), ManualClock{}, RedisLink::options()};
  http::Middleware limits{{.name = "tokens",
                           .limiter = limiter,
                           .key = [](const http::Request&) { return std::string{"k"}; },
                           .cost = [](const http::Request&) { return 10; },
                           .settles = true,
                           .countStatus = {200}}};
  http::Verdict verdict = limits.check({.path = "/"});
};

}  // namespace

TEST_CASE_METHOD(VerdictInAnOutage, "a verdict's settlement that was not sent can be made again, after finish too") {
  isAsync = GENERATE(false, true);
  link.state = State::Down;
  CHECK_FALSE(settle(900));
  link.state = State::Up;
  finish(GENERATE(200, 500));
  CHECK_FALSE(verdict.isSettled("tokens"));
  CHECK(limiter.available("k") == 990);
  CHECK(settle(900));
  CHECK(verdict.isSettled("tokens"));
  CHECK(limiter.available("k") == 100);
}

TEST_CASE_METHOD(VerdictInAnOutage, "a verdict's settlement that may have run is not repeated") {
  isAsync = GENERATE(false, true);
  link.state = State::LosesReplies;
  CHECK_FALSE(settle(900));
  link.state = State::Up;
  CHECK(verdict.isSettled("tokens"));
  CHECK_COMPLAINS("already settled", settle(900));
  CHECK(limiter.available("k") == 100);
}

TEST_CASE_METHOD(VerdictInAnOutage, "a second finish gives back what the first could not send, by the first status") {
  isAsync = GENERATE(false, true);
  link.state = State::Down;
  finish(500);
  CHECK_FALSE(verdict.isSettled("tokens"));
  link.state = State::Up;
  finish(200);
  CHECK(verdict.isSettled("tokens"));
  CHECK(limiter.available("k") == 1000);
  link.calls = 0;
  finish(500);
  CHECK(link.calls == 0);
}

TEST_CASE_METHOD(VerdictInAnOutage, "asyncSettle has reopened a ticket's need when its handler runs") {
  Ticket ticket = takeAll(need(limiter, "other", 10));
  link.state = State::Down;
  bool isConfirmed = false;
  asyncSettle(io.get_executor(), ticket, 0, 900, [&](boost::system::error_code /*error*/, bool /*first*/) {
    link.state = State::Up;
    asyncSettle(io.get_executor(), ticket, 0, 900,
                [&](boost::system::error_code, bool second) { isConfirmed = second; });
    ticket = {};
  });
  io.run();
  CHECK(isConfirmed);
  CHECK(limiter.available("other") == 100);
}
