// Rules in Redis before libevent's HTTP server, whose one thread never waits for them.
//
//   ratekit_libevent_server redis://127.0.0.1:6379 8080
//   curl -i localhost:8080/api/hello

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <event2/thread.h>

#include <charconv>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ratekit/http/middleware.hpp>
#include <ratekit/redis.hpp>

using namespace ratekit;
using namespace std::chrono_literals;

namespace {

event_base* loop = nullptr;

/// Returns the status that it sent, as `serve` does.
int reply(evhttp_request* request, int status, const std::string& contentType, std::string_view body) {
  evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", contentType.c_str());
  if (evhttp_request_get_command(request) == EVHTTP_REQ_HEAD) body = "";  // libevent 2.1 would send it
  evbuffer_add(evhttp_request_get_output_buffer(request), body.data(), body.size());
  evhttp_send_reply(request, status, nullptr, nullptr);
  return status;
}

/// The application.
int serve(evhttp_request* request, const std::string& path) {
  if (path != "/login") return reply(request, 200, "text/plain", "hello\n");
  const char* password = evhttp_find_header(evhttp_request_get_input_headers(request), "X-Password");
  const bool isRight = password != nullptr && std::string_view{password} == "open sesame";
  return reply(request, isRight ? 200 : 401, "text/plain", isRight ? "welcome\n" : "wrong password\n");
}

const char* orEmpty(const char* text) { return text != nullptr ? text : ""; }

std::string decoded(const char* text) {
  std::size_t size = 0;
  const std::unique_ptr<char, decltype(&std::free)> bytes{evhttp_uridecode(text, 0, &size), &std::free};
  return {bytes.get(), size};
}

/// Those that the server accepts, as it is set up by default.
const std::map<evhttp_cmd_type, std::string_view> methods{{EVHTTP_REQ_GET, "GET"},
                                                          {EVHTTP_REQ_HEAD, "HEAD"},
                                                          {EVHTTP_REQ_POST, "POST"},
                                                          {EVHTTP_REQ_PUT, "PUT"},
                                                          {EVHTTP_REQ_DELETE, "DELETE"}};

struct Checked {
  evhttp_request* request;
  std::string path;
  http::Verdict verdict;
};

// The glue: these two functions.

/// libevent keeps a request until it is answered, even if the client has hung up. So every verdict is finished.
void onVerdict(evutil_socket_t /*none*/, short /*events*/, void* argument) {
  const std::unique_ptr<Checked> checked{static_cast<Checked*>(argument)};
  const auto& [request, path, verdict] = *checked;
  for (const auto& [name, value] : verdict.headers)
    evhttp_add_header(evhttp_request_get_output_headers(request), std::string{name}.c_str(), value.c_str());
  verdict.finishAsync(verdict ? serve(request, path)
                              : reply(request, verdict.status, verdict.contentType, verdict.body));
}

void onRequest(evhttp_request* request, void* limits) {
  std::vector<http::HeaderView> headers;
  for (auto* each = evhttp_request_get_input_headers(request)->tqh_first; each != nullptr; each = each->next.tqe_next)
    headers.push_back({each->key, each->value});
  char* peer = nullptr;
  std::uint16_t port = 0;
  evhttp_connection_get_peer(evhttp_request_get_connection(request), &peer, &port);
  const evhttp_uri* uri = evhttp_request_get_evhttp_uri(request);
  const char* encodedPath = orEmpty(evhttp_uri_get_path(uri));
  const std::string path = decoded(encodedPath);
  http::Request asked{methods.at(evhttp_request_get_command(request)), path, peer, headers, encodedPath};
  asked.query = orEmpty(evhttp_uri_get_query(uri));
  asked.host = orEmpty(evhttp_uri_get_host(uri));
  static_cast<const http::Middleware*>(limits)->checkAsync(asked, [request, path](http::Verdict verdict) {
    // This may be the Redis client's thread. A timer leads back to the loop's, and waits out any delay.
    const auto micros = std::chrono::ceil<std::chrono::microseconds>(verdict.delay).count();
    const timeval delay{micros / 1'000'000, static_cast<suseconds_t>(micros % 1'000'000)};
    event_base_once(loop, -1, EV_TIMEOUT, onVerdict, new Checked{request, path, std::move(verdict)}, &delay);
  });
}

http::Middleware rulesIn(redis::Client& client) {
  const auto rate = [&](const std::string& name, std::string_view policy) {
    return redis::Limiter{
        client, Policy::parse(policy), {.name = name, .onFailure = redis::OnFailure::Local, .timeout = 1s}};
  };
  const redis::ConcurrencyLimiter places{
      client, 2, {.name = "at-once", .onFailure = redis::OnFailure::Local, .timeout = 1s}};
  return http::Middleware{{
      {.name = "pace", .path = "/api/*", .limiter = rate("pace", "leaky-bucket 2/s capacity=10")},
      {.name = "at-once", .path = "/api/*", .limiter = places},
      {.name = "login", .path = "/login", .limiter = rate("login", "sliding-log 3/min"), .countStatus = {401}},
  }};
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view text = argc == 3 ? argv[2] : "";
  std::uint16_t port = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), port);
  if (error != std::errc{} || end != text.data() + text.size() || port == 0) {
    std::cerr << "usage: ratekit_libevent_server REDIS_URL PORT, with a port from 1 to 65535\n";
    return 2;
  }
  redis::Client client{argv[1]};
  http::Middleware limits = rulesIn(client);

  std::signal(SIGPIPE, SIG_IGN);  // a client may hang up before its answer
  evthread_use_pthreads();        // so that another thread may add a timer
  loop = event_base_new();
  evhttp* server = evhttp_new(loop);
  evhttp_set_gencb(server, onRequest, &limits);
  if (evhttp_bind_socket(server, "127.0.0.1", port) != 0) {
    std::cerr << "cannot listen on port " << port << '\n';
    return 1;
  }
  std::cout << "listening on 127.0.0.1:" << port << std::endl;
  return event_base_dispatch(loop);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
