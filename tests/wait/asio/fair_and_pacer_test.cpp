#include <functional>
#include <map>
#include <vector>

#include <ratekit/asio/fair_limiter.hpp>
#include <ratekit/asio/pacer.hpp>

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/io_context.hpp>

#include "support/catch.hpp"
#include "support/waiting.hpp"

namespace {

/// Callers on an event loop that each wait again as soon as they are served.
struct BusyCallers {
  explicit BusyCallers(const char* policy) : limiter{Policy::parse(policy), clock} {
    limiter.wait("first burst", limiter.policy().capacity());
  }

  void add(const std::string& key, int n) {
    asyncWait(io.get_executor(), limiter, key, n, [this, key, n](boost::system::error_code /*error*/) {
      served[key] += n;
      add(key, n);
    });
  }

  void run(std::chrono::milliseconds span, std::chrono::milliseconds step = 10ms) {
    served.clear();
    for (; span > 0ms; span -= step) {
      clock.advance(step);
      io.restart();
      io.poll();
    }
  }

  int percentOf(const std::string& key, const std::string& other) {
    return (100 * served[key] + (served[key] + served[other]) / 2) / (served[key] + served[other]);
  }

  ManualClock clock;
  FairLimiter<std::string> limiter;
  std::map<std::string, int> served;
  boost::asio::io_context io;
};

}  // namespace

TEST_CASE("asynchronous callers share by weight, however many each key has") {
  BusyCallers callers{GENERATE("1000/s capacity=200", "leaky-bucket 1000/s capacity=200", "fixed-window 200/200ms")};
  callers.limiter.setWeight("flush", 4);
  callers.add("flush", 5);
  for (int i = 0; i < 8; ++i) callers.add("compaction", 10);
  callers.run(3s, 5ms);
  CHECK(callers.percentOf("flush", "compaction") == 80);
}

TEST_CASE("a key earns no credit by being idle, and a new weight counts at once") {
  BusyCallers callers{"1000/s capacity=100"};
  callers.limiter.wait("idle", 0);
  callers.add("busy", 10);
  callers.run(5s);
  CHECK(callers.served["busy"] == 5000);
  callers.add("idle", 10);
  callers.run(1s);
  CHECK(callers.percentOf("idle", "busy") == 50);
  callers.limiter.setWeight("idle", 3);
  callers.run(1s);
  CHECK(callers.percentOf("idle", "busy") == 75);
}

TEST_CASE("a thread is served behind an event loop that stands still") {
  BusyCallers callers{"10/s"};
  callers.add("loop", 5);
  auto thread = asleep(callers.clock, 2, [&] { callers.limiter.wait("thread", 5); });
  callers.clock.advance(1s);
  thread.get();
  callers.run(10ms);
  CHECK(callers.served["loop"] == 5);
}

TEST_CASE("a fair wait can be cancelled, and a bad one fails") {
  BusyCallers callers{"10/s"};
  boost::asio::cancellation_signal cancel;
  std::vector<boost::system::error_code> errors;
  const auto note = [&](boost::system::error_code error) { errors.push_back(error); };
  asyncWait(callers.io.get_executor(), callers.limiter, "a", -1, note);
  asyncWait(callers.io.get_executor(), callers.limiter, "a", 5,
            boost::asio::bind_cancellation_slot(cancel.slot(), note));
  callers.add("b", 10);
  cancel.emit(boost::asio::cancellation_type::terminal);
  callers.run(1s);
  REQUIRE(errors.size() == 2);
  CHECK(errors[0] == boost::asio::error::invalid_argument);
  CHECK(errors[1] == boost::asio::error::operation_aborted);
  CHECK(callers.served["b"] == 10);
}

TEST_CASE("asynchronous calls start as the answers allow, and can be cancelled") {
  const ManualClock clock;
  http::Pacer pacer{clock};
  boost::asio::io_context io;
  boost::asio::cancellation_signal cancel;
  std::vector<http::Pacer::Call> calls;
  boost::system::error_code failure;
  const auto keep = [&](boost::system::error_code error, http::Pacer::Call call) {
    if (error) failure = error;
    if (call) calls.push_back(std::move(call));
  };
  for (int i = 0; i < 3; ++i) asyncStart(io.get_executor(), pacer, 0, keep);
  asyncStart(io.get_executor(), pacer, 0, boost::asio::bind_cancellation_slot(cancel.slot(), keep));
  io.poll();
  REQUIRE(calls.size() == 1);

  const std::vector<http::HeaderView> headers{{"RateLimit", "limit=5, remaining=1, reset=10"}};
  calls[0].finish(200, headers);
  cancel.emit(boost::asio::cancellation_type::terminal);
  io.poll();
  CHECK(calls.size() == 2);
  CHECK(failure == boost::asio::error::operation_aborted);
  clock.advance(10s);
  io.poll();
  CHECK(calls.size() == 3);
}

TEST_CASE("a start that its context abandons frees its place") {
  http::Pacer pacer{ManualClock{}};
  {
    boost::asio::io_context io;
    asyncStart(io.get_executor(), pacer, 0, [](boost::system::error_code /*error*/, http::Pacer::Call /*call*/) {});
    CHECK_FALSE(pacer.tryStart());
  }
  CHECK(pacer.tryStart());
}
