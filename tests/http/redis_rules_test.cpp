#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ratekit/http/redis_rules.hpp>

#include "support/http.hpp"
#include "support/redis_calls.hpp"

namespace {

/// Rules whose Redis is down.
struct WithRulesInOutage {
  WithRulesInOutage() { server.kill(); }

  /// Each limiter has a copy of the hook, and so of `witness`.
  redis::Options options() const {
    redis::Options chosen = quiet(20s, redis::OnFailure::Local);
    chosen.onError = [copy = witness](const std::string& /*cause*/) {};
    return chosen;
  }

  std::vector<http::Rule> inFlight(int limit, const std::string& name = "a") {
    return inRedis({{.name = name, .limiter = http::InFlight{limit}}});
  }
  std::vector<http::Rule> rate(const std::string& name) {
    return inRedis({{.name = name, .limiter = Policy::parse("sliding-log 3/day")}});
  }

  RedisServer server;
  redis::Client client{server.url()};
  std::shared_ptr<int> witness = std::make_shared<int>();
  http::RedisRules inRedis{client, options()};
};

}  // namespace

TEST_CASE_METHOD(WithRulesInOutage, "reloads in an outage keep the work in flight, in one limiter") {
  const http::Middleware limits{inFlight(1)};
  const auto withOneLimiter = witness.use_count();
  std::vector<http::Verdict> held;
  for (int reloads = 0; reloads <= 4; ++reloads) {
    if (reloads > 0) limits.reload(inFlight(1));
    if (http::Verdict verdict = limits.check({})) held.push_back(std::move(verdict));
  }
  CHECK(held.size() == 1);
  CHECK(witness.use_count() == withOneLimiter);
}

TEST_CASE_METHOD(WithRulesInOutage, "a new limit on work in flight in Redis holds from its reload, not before") {
  const http::Middleware limits{inFlight(1)};
  const http::Verdict first = limits.check({});
  const std::vector<http::Rule> raised = inFlight(2);
  CHECK_FALSE(limits.check({}));
  limits.reload(raised);
  const http::Verdict second = limits.check({});
  CHECK(second);
  CHECK_FALSE(limits.check({}));
}

TEST_CASE_METHOD(WithRulesInOutage, "rules for Redis that never come into force cost the present ones nothing") {
  const http::Middleware limits{rate("a")};
  REQUIRE(admittedOf(limits, {}, 2) == 2);
  CHECK_COMPLAINS("empty or repeated", limits.reload(rate("")));
  limits.reload(rate("a"));
  CHECK(admittedOf(limits, {}, 9) == 1);
}

TEST_CASE_METHOD(WithRulesInOutage, "a middleware that is made anew goes on with the fallback's counts") {
  REQUIRE(admittedOf(http::Middleware{rate("a")}, {}, 2) == 2);
  CHECK(admittedOf(http::Middleware{rate("a")}, {}, 9) == 1);
}

TEST_CASE_METHOD(WithRulesInOutage, "a rule that is gone leaves no Redis limiter behind") {
  const http::Middleware limits{rate("first")};
  const auto withOneLimiter = witness.use_count();
  for (int i = 0; i < 20; ++i) {
    limits.reload(inFlight(1, std::to_string(i)));
    limits.reload(rate(std::to_string(i)));
  }
  CHECK(witness.use_count() == withOneLimiter);
}

TEST_CASE("a rule's block in Redis lies with its present policy, where a process that started later finds it") {
  RedisServer server;
  redis::Client client{server.url()};
  const auto rules = [](const char* policy) {
    return std::vector<http::Rule>{{.name = "a", .limiter = Policy::parse(policy)}};
  };
  http::RedisRules inRedis{client, patient()};
  const http::Middleware reloaded{inRedis(rules("3/min"))};
  reloaded.reload(inRedis(rules("3/h")));
  const http::Middleware later{http::RedisRules{client, patient()}(rules("3/h"))};
  const http::Request request{.peer = "203.0.113.7"};
  REQUIRE(reloaded.client(request).blockFor(1h) == 1);
  CHECK_FALSE(later.check(request));
}

TEST_CASE("a rate fails open while a quota fails closed") {
  RedisServer server;
  redis::Client client{server.url()};
  http::RedisRules inRedis{client, quiet(20s, redis::OnFailure::Open)};
  const auto rules = [&inRedis](std::optional<redis::OnFailure> ofQuota) {
    return inRedis({{.name = "rate", .limiter = Policy::parse("9/day")},
                    {.name = "quota", .path = "/paid", .limiter = Policy::parse("2/day"), .onFailure = ofQuota},
                    {.name = "jobs", .path = "/jobs", .limiter = http::InFlight{5}, .onFailure = ofQuota}});
  };
  const http::Middleware limits{rules(std::nullopt)};
  REQUIRE(limits.check({.path = "/paid"}));
  limits.reload(rules(redis::OnFailure::Closed));
  CHECK(admittedOf(limits, {.path = "/paid"}, 3) == 1);  // the usage stays

  server.kill();
  CHECK(limits.check({.path = "/free"}));
  const http::Verdict paid = limits.check({.path = "/paid"});
  CHECK(paid.status == 503);
  CHECK_THAT(paid.body, mentions("[\"quota\"]"));
  CHECK(limits.check({.path = "/jobs"}).status == 503);

  limits.reload(rules(redis::OnFailure::Local));
  CHECK(admittedOf(limits, {.path = "/paid"}, 5) == 2);
  limits.reload(rules(std::nullopt));
  CHECK(admittedOf(limits, {.path = "/paid"}, 5) == 5);
  CHECK(limits.check({.path = "/jobs"}));
}

TEST_CASE_METHOD(WithRulesInOutage, "a rule cannot contradict the failure mode of a limiter that it was given") {
  const redis::Limiter limiter{client, Policy::parse("3/day"), options()};
  CHECK_COMPLAINS("another onFailure than its limiter",
                  http::Middleware{inRedis({{.limiter = limiter, .onFailure = redis::OnFailure::Open}})});
  CHECK(http::Middleware{{.limiter = limiter, .onFailure = redis::OnFailure::Local}}.check({}));
}
