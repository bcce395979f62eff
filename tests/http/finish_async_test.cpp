#include <future>
#include <memory>

#include <ratekit/http/middleware.hpp>

#include "support/catch.hpp"
#include "support/redis_link.hpp"

namespace finish_async_test {

/// While the server is frozen, a call that waited for it would take the whole timeout, and then fail.
struct Rig {
  /// Runs `action` as a callback of the client.
  void onClientThread(const std::function<void()>& action) {
    const auto over = std::make_shared<std::promise<void>>();
    const std::vector<std::string_view> ping{"PING"};
    client.executeAsync("", ping, std::chrono::steady_clock::now() + 20s, [&action, over](const redis::Reply&) {
      action();
      over->set_value();
    });
    over->get_future().wait();
  }

  RedisServer server;
  redis::Client client{server.url()};
  ManualClock clock;
  redis::Limiter rate{client, Policy::parse("10/h"), clock, patient("rate")};
  redis::ConcurrencyLimiter places{
      client, 1, {.name = "places", .onFailure = redis::OnFailure::Closed, .timeout = 20s}};
};

TEST_CASE_METHOD(Rig, "finishAsync waits neither to give a cost back nor to free a lease") {
  const http::Middleware limits{{{.limiter = rate, .key = http::sharedKey(), .countStatus = {401}},
                                 {.name = "places", .limiter = places, .key = http::sharedKey()}}};
  std::promise<bool> confirmed;
  std::future<bool> outcome = confirmed.get_future();
  {
    const http::Verdict verdict = limits.check({});
    REQUIRE(rate.available("shared") == 9);
    REQUIRE(places.inFlight("shared") == 1);
    server.freeze();
    verdict.finishAsync(GENERATE(200, 503),
                        [promise = std::move(confirmed)](bool is) mutable { promise.set_value(is); });
    verdict.finishAsync(200);
  }
  CHECK(limits.counts()[1].inFlight == 0);
  CHECK(outcome.wait_for(0s) == std::future_status::timeout);
  server.thaw();
  CHECK(outcome.get());
  CHECK(rate.available("shared") == 10);
  CHECK(places.inFlight("shared") == 0);
}

TEST_CASE_METHOD(Rig, "settleAsync outlasts its verdict and its middleware") {
  std::promise<bool> confirmed;
  {
    const http::Middleware limits{{.limiter = rate, .key = http::sharedKey(), .settles = true}};
    const http::Verdict verdict = limits.check({});
    server.freeze();
    verdict.settleAsync("default", 7, [&](bool is) { confirmed.set_value(is); });
    CHECK_COMPLAINS("already settled", verdict.settleAsync("default", 7));
    CHECK_COMPLAINS("no rule \"other\"", verdict.settleAsync("other", 7));
    CHECK_COMPLAINS("must not be negative", verdict.settleAsync("default", -1));
  }
  server.thaw();
  CHECK(confirmed.get_future().get());
  CHECK(rate.available("shared") == 3);
}

TEST_CASE_METHOD(RedisLink, "the callback of a change that did not reach Redis can try it again") {
  const redis::Limiter rate{*this, Policy::parse("10/h"), ManualClock{}, options()};
  const http::Middleware limits{{.limiter = rate, .key = http::sharedKey(), .settles = true, .countStatus = {401}}};
  const http::Verdict verdict = limits.check({});
  const bool settles = GENERATE(false, true);
  const auto change = [&](const std::function<void(bool)>& done) {
    settles ? verdict.settleAsync("default", 4, done) : verdict.finishAsync(200, done);
  };
  int callbacks = 0;
  state = State::Down;
  change([&](bool isConfirmed) {
    ++callbacks;
    CHECK_FALSE(isConfirmed);
    CHECK_FALSE(verdict.isSettled("default"));
    state = State::Up;
    change([&](bool isConfirmedNow) {
      ++callbacks;
      CHECK(isConfirmedNow);
      CHECK(verdict.isSettled("default"));
    });
  });
  CHECK(callbacks == 2);
  CHECK(rate.available("shared") == (settles ? 6 : 10));
}

TEST_CASE("a verdict that holds nothing finishes and settles at once") {
  int confirmed = 0;
  const auto count = [&](bool is) { confirmed += is ? 1 : 0; };
  http::Verdict{}.finishAsync(200, count);
  http::Verdict{}.settleAsync("any", 1, count);
  CHECK(confirmed == 2);
}

TEST_CASE_METHOD(Rig, "blocking calls work on the Redis client's thread") {
  const http::Middleware limits{{{.limiter = rate, .key = http::sharedKey(), .settles = true},
                                 {.name = "places", .limiter = places, .key = http::sharedKey()}}};
  bool isSettled = false;
  std::int64_t held = 0;
  onClientThread([&] {
    const http::Verdict verdict = limits.check({});
    isSettled = verdict.settle("default", 4);
    held = places.inFlight("shared");
  });
  CHECK(isSettled);
  CHECK(held == 1);
  CHECK(rate.available("shared") == 6);
  CHECK(places.inFlight("shared") == 0);
}

TEST_CASE_METHOD(Rig, "acquire on the Redis client's thread takes a free place, and does not wait for another") {
  std::string cause;
  const redis::ConcurrencyLimiter one{
      client,
      1,
      {.name = "one", .onFailure = redis::OnFailure::Closed, .timeout = 20s, .onError = [&](const std::string& given) {
         cause = given;
       }}};
  Permit first;
  Permit second;
  onClientThread([&] {
    first = one.acquire();
    second = one.acquire();
  });
  CHECK(first);
  CHECK_FALSE(second);
  CHECK_THAT(cause, mentions("cannot wait on the Redis client's thread"));
}

TEST_CASE_METHOD(Rig, "limiters end on the Redis client's thread, with a batch to give back and leases to renew") {
  redis::Options options = patient("rate");
  options.prepay = 5;
  std::optional<redis::Limiter> prepaid{std::in_place, client, Policy::parse("1000/h"), clock, options};
  const redis::Limiter onlooker{client, Policy::parse("1000/h"), clock, patient("rate")};
  for (int i = 0; i < 4; ++i) REQUIRE(prepaid->consume("k"));
  REQUIRE(onlooker.available("k") < 996);
  std::optional<redis::ConcurrencyLimiter> leases{
      std::in_place, client, 1,
      redis::ConcurrencyOptions{.name = "places",
                                .onFailure = redis::OnFailure::Closed,
                                .timeout = 20s,
                                .onError = [](const std::string& /*lateRenewal*/) {},
                                .lease = 10ms}};
  Permit permit = leases->tryAcquire();
  onClientThread([&] {
    std::this_thread::sleep_for(10ms);  // so that renewals go on meanwhile
    prepaid.reset();
    leases.reset();
    permit.release();
  });
  CHECK(onlooker.available("k") == 996);
  CHECK(eventually([&] { return places.inFlight() == 0; }));
}

}  // namespace finish_async_test
