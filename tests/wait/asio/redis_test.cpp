#include <atomic>

#include <ratekit/asio.hpp>
#include <ratekit/http/beast.hpp>
#include <ratekit/loop_wait.hpp>

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/io_context.hpp>

#include "support/catch.hpp"
#include "support/limiters.hpp"
#include "support/redis_server.hpp"

namespace {

using boost::system::error_code;

struct RedisOnALoop {
  void runUntil(const auto& isDone) {
    io.restart();
    while (!isDone() && io.run_one_for(20s) > 0) {
    }
    REQUIRE(isDone());
  }

  auto wakeUp() {
    return [this] { isWoken = true; };
  }

  /// Goes on from `step` to the end, and steps only when it is told to.
  LoopWait::Status finish(LoopWait& wait, LoopWait::Step step) {
    for (; step.status == LoopWait::Status::Waiting; step = wait.step()) {
      if (step.timeout != 0ns) REQUIRE(eventually([&] { return isWoken.exchange(false); }));
    }
    return step.status;
  }

  std::atomic<bool> isWoken = false;
  RedisServer server;
  redis::Client client{server.url()};
  ManualClock clock;
  const redis::Limiter limiter{client, Policy::parse("5/5s"), clock, patient()};
  boost::asio::io_context io;
};

}  // namespace

TEST_CASE_METHOD(RedisOnALoop, "calls in flight share one connection, and a frozen Redis blocks no executor",
                 "[threads]") {
  REQUIRE(limiter.consume("warm"));
  server.freeze();
  std::vector<Decision> decisions;
  for (int i = 0; i < 50; ++i) {
    asyncDecide(io.get_executor(), limiter, "k", 1,
                [&](error_code, Decision decision) { decisions.push_back(decision); });
  }
  io.poll();
  CHECK(decisions.empty());
  server.thaw();
  io.run();
  CHECK(decisions.size() == 50);
  CHECK(std::count_if(decisions.begin(), decisions.end(), [](Decision each) { return each.allowed; }) == 5);
  CHECK(server.statistic("connected_clients:") == 2);
}

TEST_CASE_METHOD(RedisOnALoop, "an asynchronous call has the timeout and failure mode of a blocking one", "[threads]") {
  const redis::OnFailure mode = GENERATE(redis::OnFailure::Open, redis::OnFailure::Closed, redis::OnFailure::Local);
  std::string cause;
  const redis::Limiter hasty{
      client,
      Policy::parse("5/h"),
      {.name = "hasty", .onFailure = mode, .timeout = 30ms, .onError = [&](const auto& told) { cause = told; }}};
  server.freeze();
  Decision decision;
  asyncDecide(io.get_executor(), hasty, "k", 1, [&](error_code, Decision given) { decision = given; });
  io.run();
  CHECK(decision.reason == Reason::StoreDown);
  CHECK(decision.allowed == (mode != redis::OnFailure::Closed));
  CHECK_THAT(cause, mentions("timed out"));
}

TEST_CASE_METHOD(RedisOnALoop, "a call that is cancelled on its way completes at once, and costs nothing",
                 "[threads]") {
  REQUIRE(limiter.consume("warm"));
  boost::asio::cancellation_signal cancel;
  error_code ended;
  const auto handler = [&] {
    return boost::asio::bind_cancellation_slot(cancel.slot(), [&](error_code error, auto&&...) { ended = error; });
  };
  const http::Middleware limits{{.limiter = limiter, .key = http::sharedKey()}};
  boost::asio::ip::tcp::socket socket{io};
  server.freeze();
  SECTION("asyncDecide") { asyncDecide(io.get_executor(), limiter, "shared", 2, handler()); }
  SECTION("asyncWait") { asyncWait(io.get_executor(), limiter, "shared", 2, handler()); }
  SECTION("asyncTakeAll") { asyncTakeAll(io.get_executor(), {need(limiter, "shared", 2)}, handler()); }
  SECTION("asyncAdmit") { http::asyncAdmit(limits, boost::beast::http::request_header<>{}, socket, handler()); }
  cancel.emit(boost::asio::cancellation_type::terminal);
  io.poll();
  CHECK(ended == boost::asio::error::operation_aborted);
  server.thaw();
  io.run();
  CHECK(server.statistic("cmdstat_evalsha:calls=") == 3);
  CHECK(limiter.available("shared") == 5);
}

TEST_CASE_METHOD(RedisOnALoop, "neither a shadow rule nor a cost that is given back blocks the executor", "[threads]") {
  const http::Middleware limits{{.limiter = limiter, .key = http::byQuery("k"), .shadow = true, .countStatus = {401}}};
  const http::ClientLimits caller = limits.clientByApiKey("default", "a b");
  REQUIRE(caller.peek().at(0).available == 5);
  boost::asio::ip::tcp::socket socket{io};
  boost::beast::http::request_header<> header;
  header.target("/x?k=a%20b#c");
  const auto runThroughAStall = [&](auto start) {
    server.freeze();
    start();
    io.restart();
    io.poll();
    server.thaw();
    io.run();
  };
  http::Verdict verdict{.allowed = false};
  runThroughAStall([&] {
    http::asyncAdmit(limits, header, socket, [&](error_code, http::Verdict given) { verdict = std::move(given); });
  });
  CHECK(verdict);
  CHECK(caller.peek().at(0).available == 4);
  runThroughAStall([&] {
    http::asyncFinish(io.get_executor(), verdict, 200, [](error_code, bool isConfirmed) { CHECK(isConfirmed); });
  });
  CHECK(caller.peek().at(0).available == 5);
}

TEST_CASE_METHOD(RedisOnALoop, "asynchronous waiters on Redis are served in order, from when they were due",
                 "[threads]") {
  REQUIRE(limiter.consume("k", 5));
  std::string order;
  for (const auto& [name, n] : {std::pair{'a', 3}, {'b', 1}, {'c', 9}}) {
    asyncWait(io.get_executor(), limiter, "k", n, [&, own = name](error_code error) { order += error ? '!' : own; });
  }
  runUntil([&] { return order == "!"; });
  io.run_for(50ms);
  clock.advance(4500ms);
  runUntil([&] { return order == "!ab"; });
  CHECK(limiter.peek("k").retryAfter == 500ms);
}

TEST_CASE_METHOD(RedisOnALoop, "a ticket is taken and settled without blocking", "[threads]") {
  KeyedLimiter near{Policy::parse("9/h"), clock};
  bool confirmed = false;
  asyncTakeAll(io.get_executor(), {need(near, "k"), need(limiter, "k", 4)}, [&](error_code, Ticket ticket) {
    asyncSettle(io.get_executor(), ticket, 1, 1, [&](error_code, bool isConfirmed) { confirmed = isConfirmed; });
  });
  io.run();
  CHECK(confirmed);
  CHECK(limiter.available("k") == 4);
  CHECK(near.available("k") == 8);
}

TEST_CASE_METHOD(RedisOnALoop, "a context may end while a call is on its way", "[threads]") {
  {
    boost::asio::io_context brief;
    asyncDecide(brief.get_executor(), limiter, "k", 1, [](error_code, Decision) { FAIL("it was never run"); });
  }
  CHECK(eventually([&] { return limiter.available("k") >= 4; }));
}

TEST_CASE_METHOD(RedisOnALoop, "a frozen Redis blocks no step of a loop wait, and its reply wakes the loop",
                 "[threads]") {
  REQUIRE(limiter.consume("warm"));
  LoopWait wait{need(limiter, "k", 2), wakeUp()};
  server.freeze();
  const LoopWait::Step first = wait.step();
  CHECK(first.status == LoopWait::Status::Waiting);
  SECTION("left alone") {
    server.thaw();
    CHECK(finish(wait, first) == LoopWait::Status::Admitted);
    CHECK(limiter.available("k") == 3);
  }
  SECTION("cancelled on its way") {
    const LoopWait::Step cancelled = wait.cancel();
    server.thaw();
    CHECK(finish(wait, cancelled) == LoopWait::Status::Cancelled);
    CHECK(limiter.available("k") == 5);
  }
}

TEST_CASE_METHOD(RedisOnALoop, "a loop wait that is destroyed during a call gives back what it took in memory",
                 "[threads]") {
  TokenBucket near{5, perSecond(1), clock};
  server.freeze();
  {
    LoopWait wait{{need(near, 2), need(limiter, "k")}, wakeUp()};
    REQUIRE(wait.step().status == LoopWait::Status::Waiting);
    REQUIRE(near.available() == 3);
  }
  CHECK(near.available() == 5);
  server.thaw();
}

TEST_CASE_METHOD(RedisOnALoop, "a loop wait stands behind an Asio waiter on Redis", "[threads]") {
  REQUIRE(limiter.consume("k", 5));
  bool isAdmitted = false;
  asyncWait(io.get_executor(), limiter, "k", 3, [&](error_code error) { isAdmitted = !error; });
  LoopWait wait{need(limiter, "k"), wakeUp()};
  REQUIRE(wait.step().status == LoopWait::Status::Waiting);
  clock.advance(3s);
  runUntil([&] { return isAdmitted; });
  CHECK(wait.step().status == LoopWait::Status::Waiting);
  clock.advance(1s);
  CHECK(finish(wait, wait.step()) == LoopWait::Status::Admitted);
}
