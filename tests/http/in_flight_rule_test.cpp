#include <future>

#include <ratekit/http/httplib.hpp>

#include "support/catch.hpp"
#include "support/curl.hpp"
#include "support/redis_server.hpp"

TEST_CASE("a rule limits what is in flight, in any limiter, and a refusal costs the other rules nothing") {
  RedisServer server;
  redis::Client client{server.url()};
  const ConcurrencyLimiter pool{2};
  const AdaptiveLimiter adaptive{{.initial = 2}};
  const redis::ConcurrencyLimiter shared{
      client, 2, {.name = "t", .onFailure = redis::OnFailure::Closed, .timeout = 20s}};
  const std::array<http::Rule, 4> rules{
      {{.limiter = http::InFlight{2}}, {.limiter = pool}, {.limiter = adaptive}, {.limiter = shared}}};
  KeyedLimiter rate{Policy::tokenBucket(10)};
  const http::Middleware limits{
      {rules.at(GENERATE(0U, 1U, 2U, 3U)), {.name = "rate", .limiter = rate, .key = http::sharedKey()}}};

  const http::Verdict first = limits.check({});
  std::optional<http::Verdict> second = limits.check({});
  const http::Verdict refused = limits.check({});
  CHECK(*second);
  CHECK(refused.status == 429);
  CHECK_THAT(refused.body, mentions("[\"default\"]"));
  CHECK(rate.available("shared") == 8);

  http::Verdict{first}.finish(200);
  first.finish(200);
  const http::Verdict third = limits.check({});
  CHECK(third);
  CHECK_FALSE(limits.check({}));
  second.reset();
  CHECK(limits.check({}));
}

TEST_CASE("under cpp-httplib a permit lasts until the last byte is sent, and a route can settle", "[threads]") {
  KeyedLimiter tokens{Policy::tokenBucket(100)};
  const ConcurrencyLimiter pool{1};
  const http::Middleware limits{{{.name = "pool", .limiter = pool},
                                 {.name = "tokens",
                                  .limiter = tokens,
                                  .key = http::sharedKey(),
                                  .cost = [](const auto&) { return 40; },
                                  .settles = true}}};
  httplib::Response unsent;
  CHECK_COMPLAINS("use HttplibHandler::install", http::HttplibHandler{limits}({}, unsent));

  httplib::Server server;
  http::HttplibHandler{limits}.install(server);
  std::promise<void> streaming;
  std::promise<void> mayEnd;
  server.Get("/stream", [&](const httplib::Request&, httplib::Response& response) {
    http::HttplibHandler::verdict().settle("tokens", 5);
    response.set_chunked_content_provider("text/plain", [&](std::size_t, httplib::DataSink& sink) {
      streaming.set_value();
      mayEnd.get_future().wait();
      sink.done();
      return true;
    });
  });
  server.Get("/throws", [](const httplib::Request&, httplib::Response&) { throw std::runtime_error{"broken"}; });
  const int port = server.bind_to_any_port("127.0.0.1");
  auto listening = std::async(std::launch::async, [&] { server.listen_after_bind(); });
  const std::shared_ptr<void> stopAtEnd{nullptr, [&](void*) { server.stop(); }};

  auto download = std::async(std::launch::async, [&] { return curl(port, "/stream").status(); });
  streaming.get_future().wait();
  CHECK(curl(port, "/throws").status() == 429);
  mayEnd.set_value();
  CHECK(download.get() == 200);
  CHECK(tokens.available("shared") == 95);
  REQUIRE(eventually([&] { return pool.inFlight() == 0; }));
  CHECK(curl(port, "/throws").status() == 500);
  CHECK(eventually([&] { return pool.inFlight() == 0; }));
}
