// An HTTP server behind one rate limit, in memory or shared through Redis.

#include <CLI/CLI.hpp>
#include <iostream>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <ratekit/http/httplib.hpp>
#include <ratekit/redis.hpp>

#include "../support/text.hpp"

using namespace ratekit;

namespace {

struct Arguments {
  std::string bind = "127.0.0.1";
  int port = 8080;
  std::string policy;
  std::string key = "ip";
  std::vector<std::string> trusted;
  std::optional<std::string> redis;
  std::string onFailure;
  std::string timeout = "100ms";
  bool noMiddleware = false;
};

http::KeyGenerator keyGenerator(const std::string& choice) {
  const std::size_t colon = choice.find(':');
  const std::string kind = text::lowercase(text::trim(choice.substr(0, colon)));
  const std::string name = colon == std::string::npos ? "" : choice.substr(colon + 1);
  if (kind == "header") return http::byHeader(name);
  if (kind == "ip" && name.empty()) return http::byAddress();
  if (kind == "shared" && name.empty()) return http::sharedKey();
  throw std::invalid_argument{"--key is " + text::quote(choice) + "; expected ip, shared or header:NAME"};
}

redis::Options redisOptions(const Arguments& arguments) {
  const std::map<std::string, redis::OnFailure> modes{
      {"open", redis::OnFailure::Open}, {"closed", redis::OnFailure::Closed}, {"local", redis::OnFailure::Local}};
  // A timeout is written like a rate's period: "100ms" or "2 s".
  const auto timeout = Rate::parse("1/" + arguments.timeout).period();
  return {.name = "api", .onFailure = modes.at(arguments.onFailure), .timeout = timeout};
}

/// Each connection holds a worker, and httplib's defaults are for a handful.
void tune(httplib::Server& server) {
  server.new_task_queue = [] { return new httplib::ThreadPool{64}; };
  server.set_keep_alive_max_count(1'000'000);
  server.set_tcp_nodelay(true);
  // Not SO_REUSEPORT, under which a second server would silently share the port, with a limit of its own.
  server.set_socket_options([](socket_t socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
}

void serve(const Arguments& arguments) {
  const Policy policy = Policy::parse(arguments.policy);
  std::optional<redis::Client> client;
  http::Rule rule{.name = "api", .limiter = policy, .key = keyGenerator(arguments.key)};
  if (arguments.redis) rule.limiter = redis::Limiter{client.emplace(*arguments.redis), policy, redisOptions(arguments)};
  const http::Middleware limits{rule, {.trustedProxies = arguments.trusted}};

  httplib::Server server;
  tune(server);
  if (!arguments.noMiddleware) server.set_pre_routing_handler(http::HttplibHandler{limits});
  server.Get("/", [](const httplib::Request& /*request*/, httplib::Response& response) {
    response.set_content("hello\n", "text/plain");
  });

  const int port = arguments.port == 0 ? server.bind_to_any_port(arguments.bind) : arguments.port;
  if (port < 0 || (arguments.port != 0 && !server.bind_to_port(arguments.bind, port))) {
    throw std::runtime_error{"cannot listen on " + arguments.bind + " port " + std::to_string(arguments.port) +
                             "; is it in use?"};
  }
  std::cout << "listening on " << arguments.bind << " port " << port << ": " << policy << std::endl;
  if (!server.listen_after_bind()) throw std::runtime_error{"the listening socket failed"};
}

}  // namespace

int main(int argc, char** argv) {
  Arguments arguments;
  CLI::App app{"Answers GET / behind a rate limit."};
  app.add_option("--policy", arguments.policy, "Such as \"sliding-log 100/min\"")->required();
  app.add_option("--port", arguments.port, "0 for any that is free")
      ->check(CLI::Range(0, 65'535))
      ->capture_default_str();
  app.add_option("--bind", arguments.bind, "The address to listen on")->capture_default_str();
  app.add_option("--key", arguments.key, "ip, shared or header:NAME")->capture_default_str();
  app.add_option("--trust", arguments.trusted, "Believe X-Forwarded-For from this CIDR block; may be repeated")
      ->delimiter(',');
  auto* redis = app.add_option("--redis", arguments.redis, "Keep the limit in the Redis at this URL");
  auto* onFailure = app.add_option("--on-failure", arguments.onFailure, "What to do when Redis does not answer")
                        ->transform(CLI::IsMember({"open", "closed", "local"}, CLI::ignore_case))
                        ->needs(redis);
  redis->needs(onFailure);
  app.add_option("--timeout", arguments.timeout, "For each call to Redis")->needs(redis)->capture_default_str();
  app.add_flag("--no-middleware", arguments.noMiddleware, "Limit nothing: the baseline of the benchmark");
  CLI11_PARSE(app, argc, argv);

  try {
    serve(arguments);
  } catch (const std::exception& error) {
    std::cerr << "ratekit_api_server: " << error.what() << '\n';
    return 1;
  }
}
