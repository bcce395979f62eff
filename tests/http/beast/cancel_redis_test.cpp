#include <deque>
#include <optional>

#include <ratekit/http/beast.hpp>
#include <ratekit/redis/concurrency_limiter.hpp>
#include <ratekit/redis/limiter.hpp>

#include <boost/asio/bind_cancellation_slot.hpp>

#include "support/catch.hpp"
#include "support/redis_server.hpp"

namespace {

/// Runs each command at once, and keeps an asynchronous one's reply in `replies` until the test delivers it.
class HeldReplies final : public redis::Transport {
 public:
  HeldReplies(redis::Client& client, std::deque<std::function<void()>>& replies) : client_{client}, replies_{replies} {}

  redis::Reply execute(std::string_view key, std::span<const std::string_view> command,
                       redis::Deadline deadline) override {
    return client_.execute(key, command, deadline);
  }

  void executeAsync(std::string_view key, std::span<const std::string_view> command, redis::Deadline deadline,
                    std::function<void(redis::Reply)> done) override {
    replies_.emplace_back([done = std::move(done), reply = execute(key, command, deadline)] { done(reply); });
  }

 private:
  redis::Client& client_;
  std::deque<std::function<void()>>& replies_;
};

struct CancelledAdmission {
  /// The script is loaded first, so that each call has one reply.
  [[nodiscard]] redis::Limiter inRedis(const std::string& name, const std::string& policy) const {
    redis::Options options = patient(name);
    options.onError = [](const std::string& /*cause*/) {};
    redis::Limiter limiter{*transport, Policy::parse(policy), clock, options};
    REQUIRE(limiter.consume("warm"));
    return limiter;
  }

  redis::ConcurrencyLimiter leases(const std::string& name) const {
    return {*transport,
            1,
            {.name = name,
             .onFailure = redis::OnFailure::Closed,
             .timeout = 20s,
             .onError = [](const std::string& /*cause*/) {}}};
  }

  void start(const http::Middleware& limits) {
    const auto handler = [this](boost::system::error_code error, http::Verdict given) {
      ended = error;
      verdict = std::move(given);
    };
    http::asyncAdmit(limits, header, socket, boost::asio::bind_cancellation_slot(signal.slot(), handler));
    poll();
  }

  void poll() {
    io.restart();
    io.poll();
  }

  void deliver() {
    REQUIRE_FALSE(replies.empty());
    replies.front()();
    replies.pop_front();
    poll();
  }

  void deliverAll() {
    while (!replies.empty()) deliver();
  }

  void cancel() {
    signal.emit(boost::asio::cancellation_type::terminal);
    poll();
    REQUIRE(ended == boost::asio::error::operation_aborted);
  }

  RedisServer server;
  redis::Client client{server.url()};
  std::deque<std::function<void()>> replies;
  std::unique_ptr<HeldReplies> transport = std::make_unique<HeldReplies>(client, replies);
  ManualClock clock;
  boost::asio::io_context io;
  boost::asio::ip::tcp::socket socket{io};
  boost::beast::http::request_header<> header;
  boost::asio::cancellation_signal signal;
  boost::system::error_code ended;
  http::Verdict verdict;
};

}  // namespace

TEST_CASE_METHOD(CancelledAdmission, "a cancelled request outlasts its middleware and its transport") {
  const bool isShadow = GENERATE(false, true);
  const bool isReplyDelivered = GENERATE(false, true);
  CAPTURE(isShadow, isReplyDelivered);
  std::optional limits{http::Middleware{{.limiter = inRedis("only", "5/h"), .shadow = isShadow}}};
  start(*limits);
  cancel();
  limits.reset();
  transport.reset();
  if (isReplyDelivered) {
    deliver();
    CHECK(replies.empty());
    CHECK(io.stopped());  // it has no work left
  } else {
    CHECK_FALSE(io.stopped());  // so its destructor ends the request
  }
}

TEST_CASE_METHOD(CancelledAdmission, "nothing stays charged, wherever the cancellation of a request falls") {
  // The calls are for the queue and for each shadow in Redis. After the third comes the queue's delay.
  const int answered = GENERATE(0, 1, 2, 3);
  const bool settles = GENERATE(false, true);
  CAPTURE(answered, settles);
  const redis::Limiter queue = inRedis("queue", "leaky-bucket 5/5h");
  const redis::Limiter bucket = inRedis("bucket", "5/h");
  const redis::Limiter log = inRedis("log", "sliding-log 5/h");
  KeyedLimiter rate{Policy::parse("5/h"), clock};
  KeyedLimiter shadow{Policy::parse("5/h"), clock};
  const auto key = http::sharedKey();
  const http::Middleware limits{{{.name = "places", .limiter = http::InFlight{1}},
                                 {.name = "shadow places", .limiter = http::InFlight{1}, .shadow = true},
                                 {.name = "queue", .limiter = queue, .key = key},
                                 {.name = "rate", .limiter = rate, .key = key, .settles = settles},
                                 {.name = "shadow", .limiter = shadow, .key = key, .settles = settles, .shadow = true},
                                 {.name = "again", .limiter = rate, .key = key, .shadow = true},
                                 {.name = "bucket", .limiter = bucket, .key = key, .settles = settles, .shadow = true},
                                 {.name = "log", .limiter = log, .key = key, .shadow = true}}};
  REQUIRE(queue.consume("shared"));
  REQUIRE(bucket.consume("shared"));
  REQUIRE(shadow.consume("shared"));

  start(limits);
  for (int i = 0; i < answered; ++i) deliver();
  cancel();
  CHECK_FALSE(verdict.allowed);
  CHECK(limits.counts()[0].inFlight == 0);
  CHECK(limits.counts()[1].inFlight == 0);
  deliverAll();
  CHECK(io.stopped());
  CHECK(queue.available("shared") == 4);
  CHECK(rate.available("shared") == 5);
  CHECK(shadow.available("shared") == 4);
  CHECK(bucket.available("shared") == 4);
  CHECK(log.available("shared") == 5);
}

TEST_CASE_METHOD(CancelledAdmission, "a request that is cancelled while it gives its cost back does so once") {
  const redis::Limiter rate = inRedis("rate", "5/h");
  const http::Middleware limits{
      {{.limiter = http::InFlight{1}}, {.name = "rate", .limiter = rate, .key = http::sharedKey()}}};
  const http::Verdict held = http::admit(limits, header, socket);
  REQUIRE(held);
  start(limits);
  deliver();
  cancel();
  deliverAll();
  CHECK(rate.available("shared") == 4);
}

TEST_CASE_METHOD(CancelledAdmission, "a request that sits out its delay keeps its place and its shadow's charge") {
  KeyedLimiter queue{Policy::parse("leaky-bucket 5/5ms"), clock};
  KeyedLimiter shadow{Policy::parse("5/h"), clock};
  const http::Middleware limits{{{.limiter = http::InFlight{1}},
                                 {.name = "queue", .limiter = queue, .key = http::sharedKey()},
                                 {.name = "shadow", .limiter = shadow, .key = http::sharedKey(), .shadow = true}}};
  REQUIRE(queue.consume("shared"));
  start(limits);
  io.run();
  CHECK_FALSE(ended);
  CHECK(verdict.allowed);
  CHECK(verdict.delay == 0ns);
  CHECK(limits.counts()[0].inFlight == 1);
  CHECK(shadow.available("shared") == 4);
  verdict = {};
  CHECK(limits.counts()[0].inFlight == 0);
}

TEST_CASE_METHOD(CancelledAdmission, "asyncAdmit and asyncFinish do not wait for a lease") {
  const redis::ConcurrencyLimiter places = leases("places");
  const http::Middleware limits{{.limiter = places, .key = http::sharedKey()}};
  start(limits);
  CHECK(limits.counts()[0].admitted == 0);
  deliver();
  CHECK(limits.counts()[0].admitted == 1);
  CHECK(places.inFlight("shared") == 1);
  verdict = {};
  deliver();
  CHECK(places.inFlight("shared") == 0);

  const http::Verdict ofBlockingCall = http::admit(limits, header, socket);
  REQUIRE(ofBlockingCall);
  http::asyncFinish(io.get_executor(), ofBlockingCall, 200, [](auto /*error*/, bool /*isConfirmed*/) {});
  deliver();
  CHECK(places.inFlight("shared") == 0);
}

TEST_CASE_METHOD(CancelledAdmission, "no lease stays held, wherever the cancellation of a request falls") {
  const int answered = GENERATE(0, 1, 2, 3);
  CAPTURE(answered);
  const redis::Limiter rate = inRedis("rate", "5/h");
  const std::array places{leases("first"), leases("second"), leases("shadow")};
  const auto key = http::sharedKey();
  const http::Middleware limits{{{.name = "rate", .limiter = rate, .key = key},
                                 {.name = "first", .limiter = places[0], .key = key},
                                 {.name = "second", .limiter = places[1], .key = key},
                                 {.name = "shadow", .limiter = places[2], .key = key, .shadow = true}}};
  start(limits);
  for (int i = 0; i < answered; ++i) deliver();
  cancel();
  deliverAll();
  CHECK(io.stopped());
  CHECK(rate.available("shared") == 5);
  for (const redis::ConcurrencyLimiter& each : places) CHECK(each.inFlight("shared") == 0);
}

TEST_CASE_METHOD(CancelledAdmission, "a request that is cancelled while it takes a lease outlasts its transport") {
  std::optional limits{http::Middleware{{.limiter = leases("places")}}};
  start(*limits);
  cancel();
  limits.reset();
  transport.reset();
  if (GENERATE(false, true)) {
    deliver();
    CHECK(io.stopped());
  }
}
