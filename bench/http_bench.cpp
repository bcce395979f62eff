#include <benchmark/benchmark.h>

#include <array>

#include <ratekit/http/middleware.hpp>

#include "harness.hpp"

using namespace ratekit;

namespace {

void check(benchmark::State& state, const http::Middleware& middleware) {
  const std::array<http::HeaderView, 5> headers{{{"Host", "api.example.org"},
                                                 {"User-Agent", "curl/7.88.1"},
                                                 {"Accept", "*/*"},
                                                 {"Authorization", "Bearer 0123456789abcdef0123456789abcdef"},
                                                 {"X-Forwarded-For", "203.0.113.7"}}};
  const http::Request request{"GET", "/api/users/7", "192.0.2.1", headers};
  for ([[maybe_unused]] auto _ : state) {
    const http::Verdict verdict = middleware.check(request);
    benchmark::DoNotOptimize(&verdict);
  }
}

const bool registered = [] {
  const Policy roomy = Policy::parse("1/s capacity=1000000000");
  const http::Rule byAddress{.limiter = roomy};
  addClock();
  add("http/address", check, http::Middleware{byAddress});
  add("http/refused", check, http::Middleware{{.limiter = Policy::parse("1/day")}});
  add("http/proxied", check,
      http::Middleware{{.path = "/api/*", .limiter = roomy}, {.trustedProxies = {"192.0.2.0/24"}}});
  add("http/bearer", check, http::Middleware{{.limiter = roomy, .key = http::byBearerToken()}});
  add("http/ietf", check, http::Middleware{byAddress, {.headers = http::Dialect::IetfDraft10}});
  add("http/twoRules", check,
      http::Middleware{{byAddress, {.name = "all", .limiter = roomy, .key = http::sharedKey()}}});
  return true;
}();

}  // namespace
