#include <future>

#include <ratekit/http/httplib.hpp>

#include "support/adapter_checks.hpp"
#include "support/limiters.hpp"

TEST_CASE("cpp-httplib is protected", "[threads]") {
  const ManualClock clock = ManualClock::autoAdvancing();
  httplib::Server server;
  server.set_pre_routing_handler(http::HttplibHandler{adapterRules(clock)});
  const auto serve = [](const httplib::Request&, httplib::Response& response) {
    response.set_content("served", "text/plain");
  };
  server.Get(".*", serve).Post(".*", serve);
  const int port = server.bind_to_any_port("127.0.0.1");
  auto listening = std::async(std::launch::async, [&] { server.listen_after_bind(); });
  const std::shared_ptr<void> stopAtEnd{nullptr, [&](void*) { server.stop(); }};

  checkAnswers(port);
  checkKeys(port);
  checkRefusedBody(port);
  checkRequestAfterRefusedBody(port);
  checkDelay(port);
  CHECK(timeOf(clock) == 50ms);
}
