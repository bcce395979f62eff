// An HTTP server behind one rate limit or a file of rules, in memory or shared through Redis.

#include <CLI/CLI.hpp>
#include <csignal>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include <ratekit/http/config.hpp>
#include <ratekit/http/httplib.hpp>
#include <ratekit/http/redis_rules.hpp>
#include <ratekit/redis.hpp>

#include "admin.hpp"

using namespace ratekit;

namespace {

struct Arguments {
  std::string bind = "127.0.0.1";
  int port = 8080;
  std::string policy;
  std::string key = "ip";
  std::vector<std::string> trusted;
  std::optional<std::string> config;
  std::string planHeader;
  std::string metricsBind = "127.0.0.1";
  int metricsPort = 0;
  std::optional<std::string> redis;
  std::string onFailure;
  std::string timeout = "100ms";
  bool noMiddleware = false;
};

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
}

/// Returns the port, which for 0 is any that is free.
int bindTo(httplib::Server& server, const std::string& address, int wanted) {
  // Not SO_REUSEPORT, under which a second server would silently share the port, with a limit of its own.
  server.set_socket_options([](socket_t socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
  const int port = wanted == 0 ? server.bind_to_any_port(address) : wanted;
  if (port < 0 || (wanted != 0 && !server.bind_to_port(address, port))) {
    throw std::runtime_error{"cannot listen on " + address + " port " + std::to_string(wanted) + "; is it in use?"};
  }
  return port;
}

void sayHello(const httplib::Request& /*request*/, httplib::Response& response) {
  response.set_content("hello\n", "text/plain");
}

void servePolicy(const Arguments& arguments) {
  const Policy policy = Policy::parse(arguments.policy);
  std::optional<redis::Client> client;
  http::Rule rule{.name = "api", .limiter = policy, .key = http::parseKey(arguments.key)};
  if (arguments.redis) rule.limiter = redis::Limiter{client.emplace(*arguments.redis), policy, redisOptions(arguments)};
  const http::Middleware limits{rule, {.trustedProxies = arguments.trusted}};

  httplib::Server server;
  tune(server);
  if (!arguments.noMiddleware) server.set_pre_routing_handler(http::HttplibHandler{limits});
  server.Get("/", sayHello);
  const int port = bindTo(server, arguments.bind, arguments.port);
  std::cout << "listening on " << arguments.bind << " port " << port << ": " << policy << std::endl;
  if (!server.listen_after_bind()) throw std::runtime_error{"the listening socket failed"};
}

/// The file of rules, as this server reads it.
class RuleFile {
 public:
  RuleFile(std::string path, const Arguments& arguments) : path_{std::move(path)} {
    if (arguments.redis) inRedis_.emplace(client_.emplace(*arguments.redis), redisOptions(arguments));
    if (arguments.planHeader.empty()) return;
    choosePlan_ = [name = arguments.planHeader](const http::Request& request) {
      return std::string{request.header(name)};
    };
  }

  http::Config read() {
    http::Config config = http::Config::load(path_, choosePlan_);
    // An editor may empty a file before it writes it.
    if (config.rules.empty()) throw std::invalid_argument{path_ + " has no [[rule]]"};
    if (inRedis_) config.rules = (*inRedis_)(config.rules);
    return config;
  }

 private:
  std::string path_;
  http::Config::PlanChooser choosePlan_;
  std::optional<redis::Client> client_;
  std::optional<http::RedisRules> inRedis_;
};

void reload(RuleFile& file, const http::Middleware& limits) {
  try {
    const http::Config config = file.read();
    limits.reload(config.rules, config.options);
    std::cout << "reloaded; rules: " << config.rules.size() << std::endl;
  } catch (const std::exception& error) {
    std::cerr << error.what() << "; the old rules stay in force\n";
  }
}

void serveRules(const std::string& path, const Arguments& arguments) {
  // Blocked before any thread starts, so that only sigwait gets it.
  sigset_t hangUp;
  sigemptyset(&hangUp);
  sigaddset(&hangUp, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &hangUp, nullptr);

  RuleFile file{path, arguments};
  const http::Config config = file.read();
  const http::Middleware limits{config.rules, config.options};

  httplib::Server server;
  tune(server);
  http::HttplibHandler{limits}.install(server);
  const std::string any = R"([\s\S]*)";
  server.Get(any, sayHello)
      .Post(any, sayHello)
      .Put(any, sayHello)
      .Patch(any, sayHello)
      .Delete(any, sayHello)
      .Options(any, sayHello);
  httplib::Server adminServer;
  admin::addRoutes(adminServer, limits);

  const int port = bindTo(server, arguments.bind, arguments.port);
  const int adminPort = bindTo(adminServer, arguments.metricsBind, arguments.metricsPort);
  std::cout << "listening on " << arguments.bind << " port " << port << ": " << path << "\nmetrics on "
            << arguments.metricsBind << " port " << adminPort << std::endl;
  const auto listenOn = [](httplib::Server& bound) {
    bound.listen_after_bind();
    std::cerr << "ratekit_api_server: the listening socket failed\n";
    std::_Exit(1);
  };
  const std::jthread serving{listenOn, std::ref(server)};
  const std::jthread administering{listenOn, std::ref(adminServer)};
  for (int received = 0; sigwait(&hangUp, &received) == 0;) reload(file, limits);
}

}  // namespace

int main(int argc, char** argv) {
  Arguments arguments;
  CLI::App app{"Answers GET / behind a rate limit, or any path behind a file of rules."};
  auto* limit = app.add_option_group("The limit")->require_option(1);
  auto* policy = limit->add_option("--policy", arguments.policy, "Such as \"sliding-log 100/min\"");
  auto* config = limit->add_option("--config", arguments.config, "A TOML file of rules, which SIGHUP reloads");
  app.add_option("--port", arguments.port, "0 for any that is free")
      ->check(CLI::Range(0, 65'535))
      ->capture_default_str();
  app.add_option("--bind", arguments.bind, "The address to listen on")->capture_default_str();
  app.add_option("--key", arguments.key, "ip, bearer, endpoint, shared, header:NAME or query:NAME")
      ->needs(policy)
      ->capture_default_str();
  app.add_option("--trust", arguments.trusted, "Believe X-Forwarded-For from this CIDR block; may be repeated")
      ->needs(policy)
      ->delimiter(',');
  app.add_option("--plan-header", arguments.planHeader, "The header in which your proxy names a request's plan")
      ->needs(config);
  app.add_option("--metrics-port", arguments.metricsPort, "For /metrics and /client; 0 for any that is free")
      ->check(CLI::Range(0, 65'535))
      ->needs(config)
      ->capture_default_str();
  app.add_option("--metrics-bind", arguments.metricsBind, "Their address; they ask for no password")
      ->needs(config)
      ->capture_default_str();
  auto* redis = app.add_option("--redis", arguments.redis, "Keep the limits in the Redis at this URL");
  auto* onFailure = app.add_option("--on-failure", arguments.onFailure, "What to do when Redis does not answer")
                        ->transform(CLI::IsMember({"open", "closed", "local"}, CLI::ignore_case))
                        ->needs(redis);
  redis->needs(onFailure);
  app.add_option("--timeout", arguments.timeout, "For each call to Redis")->needs(redis)->capture_default_str();
  app.add_flag("--no-middleware", arguments.noMiddleware, "Limit nothing: the baseline of the benchmark")
      ->needs(policy);
  CLI11_PARSE(app, argc, argv);

  try {
    arguments.config ? serveRules(*arguments.config, arguments) : servePolicy(arguments);
  } catch (const std::exception& error) {
    std::cerr << "ratekit_api_server: " << error.what() << '\n';
    return 1;
  }
}
