// The server of bench/overload-picture: each request needs one of a few workers for 20 ms, as with a database's pool.
//
//   ratekit_overloaded_server --port PORT none|fixed|adaptive
//
// GET /workers?n=N sets how many workers there are. GET /log has a line for each request served: when it ended, and
// how long it took, in seconds.

#include <httplib.h>

#include <chrono>
#include <iostream>
#include <mutex>
#include <string>
#include <thread>

#include <ratekit/adaptive_limiter.hpp>
#include <ratekit/concurrency_limiter.hpp>

int main(int argc, char** argv) {
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  const std::string mode = argc == 4 ? argv[3] : "";
  if (mode != "none" && mode != "fixed" && mode != "adaptive") {
    std::cerr << "usage: ratekit_overloaded_server --port PORT none|fixed|adaptive\n";
    return 2;
  }

  ratekit::ConcurrencyLimiter workers{32};
  const ratekit::ConcurrencyLimiter fixed{mode == "fixed" ? 48 : 1'000'000};
  const ratekit::AdaptiveLimiter adaptive;
  const Clock::time_point start = Clock::now();
  std::mutex logMutex;
  std::string log;

  httplib::Server server;
  server.new_task_queue = [] { return new httplib::ThreadPool{200}; };  // a thread for each connection
  server.set_keep_alive_max_count(1'000'000);
  server.set_tcp_nodelay(true);
  server.Get("/", [&](const httplib::Request& /*request*/, httplib::Response& response) {
    const Clock::time_point arrival = Clock::now();
    const ratekit::Permit permit = mode == "adaptive" ? adaptive.tryAcquire() : fixed.tryAcquire();
    response.status = permit ? 200 : 503;
    if (!permit) return;
    if (const ratekit::Permit worker = workers.acquire()) std::this_thread::sleep_for(std::chrono::milliseconds{20});
    const Clock::time_point end = Clock::now();
    const std::lock_guard lock{logMutex};
    log += std::to_string(Seconds{end - start}.count()) + ' ' + std::to_string(Seconds{end - arrival}.count()) + '\n';
  });
  server.Get("/workers", [&](const httplib::Request& request, httplib::Response& /*response*/) {
    workers.setLimit(std::stoi(request.get_param_value("n")));
  });
  server.Get("/log", [&](const httplib::Request& /*request*/, httplib::Response& response) {
    const std::lock_guard lock{logMutex};
    response.set_content(log, "text/plain");
  });

  int port = std::stoi(argv[2]);
  port = port == 0 ? server.bind_to_any_port("127.0.0.1") : server.bind_to_port("127.0.0.1", port) ? port : -1;
  if (port < 0) return 1;
  std::cout << "listening on port " << port << std::endl;
  return server.listen_after_bind() ? 0 : 1;
}
