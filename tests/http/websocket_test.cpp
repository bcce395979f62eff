#include <future>

#include <ratekit/http/httplib.hpp>

#include "support/catch.hpp"
#include "support/process.hpp"

#ifdef CPPHTTPLIB_WEBSOCKET_READ_TIMEOUT_SECOND  // only versions with WebSockets define it

namespace {

/// An echo at /echo, and plain routes. One worker more than the tests keep busy, so that workers are used again.
struct WebSocketServer {
  WebSocketServer() {
    server.new_task_queue = [] { return new httplib::ThreadPool{3}; };
    server.set_keep_alive_timeout(3600);  // so that it cannot be what ends an answer
    server.WebSocket("/echo", [](const httplib::Request& /*request*/, httplib::ws::WebSocket& socket) {
      for (std::string message; socket.read(message) != httplib::ws::Fail;) socket.send(message);
    });
    server.Get("/plain", [](const httplib::Request& /*request*/, httplib::Response& response) {
      response.set_content("served", "text/plain");
    });
    server.Get("/streamed", [](const httplib::Request& /*request*/, httplib::Response& response) {
      response.set_content_provider(
          1, "text/plain", [](std::size_t, std::size_t, httplib::DataSink& sink) { return sink.write("x", 1); });
    });
  }
  WebSocketServer(const WebSocketServer&) = delete;
  WebSocketServer& operator=(const WebSocketServer&) = delete;
  ~WebSocketServer() { server.stop(); }

  void listen() {
    thread = std::async(std::launch::async, [this] { server.listen_after_bind(); });
    REQUIRE(eventually([this] { return server.is_running(); }));
  }

  [[nodiscard]] std::string echoUrl() const { return "ws://127.0.0.1:" + std::to_string(port) + "/echo"; }

  /// The status of a request to upgrade. With another `version` than 13, httplib takes it for a plain one.
  [[nodiscard]] int askToUpgrade(const std::string& path, const std::string& version = "13") const {
    httplib::Client client{"127.0.0.1", port};
    client.set_read_timeout(20);
    const httplib::Result result =
        client.Get(path, httplib::Headers{{"Connection", "Upgrade"},
                                          {"Upgrade", "websocket"},
                                          {"Sec-WebSocket-Version", version},
                                          {"Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA=="}});
    return result ? result->status : 0;
  }

  httplib::Server server;
  int port = server.bind_to_any_port("127.0.0.1");
  std::future<void> thread;
};

}  // namespace

TEST_CASE_METHOD(WebSocketServer, "a WebSocket holds its place in flight until it closes", "[threads][websocket]") {
  const http::Middleware limits{{.limiter = http::InFlight{2}}};
  http::HttplibHandler{limits}.install(server);
  listen();
  httplib::ws::WebSocketClient first{echoUrl()};
  httplib::ws::WebSocketClient second{echoUrl()};
  REQUIRE(first.connect());
  REQUIRE(second.connect());
  CHECK(limits.counts()[0].inFlight == 2);
  CHECK(askToUpgrade("/echo") == 429);
  first.close();
  second.close();
  CHECK(eventually([&] { return limits.counts()[0].inFlight == 0; }));
}

TEST_CASE_METHOD(WebSocketServer, "a WebSocket counts as status 101", "[threads][websocket]") {
  KeyedLimiter opened{Policy::tokenBucket(5)};
  KeyedLimiter failed{Policy::tokenBucket(5)};
  const http::Middleware limits{
      {{.name = "opened", .limiter = opened, .key = http::sharedKey(), .countStatus = {101}},
       {.name = "failed", .limiter = failed, .key = http::sharedKey(), .countStatus = {401}}}};
  http::HttplibHandler{limits}.install(server);
  listen();
  httplib::ws::WebSocketClient client{echoUrl()};
  REQUIRE(client.connect());
  CHECK(failed.available("shared") == 4);
  client.close();
  CHECK(eventually([&] { return failed.available("shared") == 5; }));
  CHECK(opened.available("shared") == 4);
}

TEST_CASE_METHOD(WebSocketServer, "an upgrade to a plain route is charged once", "[threads][websocket]") {
  const bool installs = GENERATE(false, true);
  const std::string path = GENERATE("/plain", "/streamed");
  const std::string version = GENERATE("13", "8");
  CAPTURE(installs, path, version);
  const http::Middleware limits{{.limiter = Policy::tokenBucket(8)}};
  server.set_pre_routing_handler(http::HttplibHandler{limits});
  if (installs) http::HttplibHandler{limits}.install(server);
  listen();
  int served = 0;
  for (int i = 0; i < 12; ++i) served += askToUpgrade(path, version) == 200 ? 1 : 0;
  CHECK(served == 8);
}

TEST_CASE_METHOD(WebSocketServer, "an upgrade to a plain route holds one place, and is finished with its own status",
                 "[threads][websocket]") {
  KeyedLimiter missing{Policy::tokenBucket(5)};
  const http::Middleware limits{{{.limiter = http::InFlight{1}},
                                 {.name = "404", .limiter = missing, .key = http::sharedKey(), .countStatus = {404}}}};
  http::HttplibHandler{limits}.install(server);
  listen();
  CHECK(askToUpgrade("/nowhere") == 404);
  CHECK(eventually([&] { return limits.counts()[0].inFlight == 0; }));
  CHECK(missing.available("shared") == 4);
}

TEST_CASE_METHOD(WebSocketServer, "each middleware in a handler of one's own charges an upgrade once",
                 "[threads][websocket]") {
  const http::Middleware outer{{.limiter = Policy::tokenBucket(9)}};
  const http::Middleware inner{{.limiter = Policy::tokenBucket(2)}};
  server.set_pre_routing_handler([outer, inner](const httplib::Request& request, httplib::Response& response) {
    const auto first = http::HttplibHandler{outer}(request, response);
    return first == httplib::Server::HandlerResponse::Handled ? first : http::HttplibHandler{inner}(request, response);
  });
  listen();
  for (int i = 0; i < 8; ++i) CHECK(askToUpgrade("/plain") == (i < 2 ? 200 : 429));
  CHECK(outer.counts()[0].admitted == 8);
}

#endif
