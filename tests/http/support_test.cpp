// What support staff use: one client's limits, and the list of the most refused.

#include <thread>

#include "support/http.hpp"
#include "support/redis_server.hpp"

namespace support_test {

/// A monthly quota of 1,000 for each API key, in memory or in Redis, beside a limit on the site and one on work in
/// flight.
struct Shop {
  http::Middleware open(bool inRedis) {
    const Policy basic = Policy::parse("calendar 1000/month");
    http::Rule quota{.name = "quota", .path = "/api/*", .limiter = basic, .key = http::byHeader("X-API-Key")};
    quota.plan = [this](const http::Request& /*request*/) { return plan; };
    if (inRedis) quota.limiter = redis::Limiter{client.emplace(server.emplace().url()), basic, clock, options()};
    return http::Middleware{{quota,
                             {.name = "site", .limiter = Policy::parse("100/min"), .key = http::sharedKey()},
                             {.name = "places", .limiter = http::InFlight{4}}},
                            {.clock = clock}};
  }

  [[nodiscard]] redis::Options options() const {
    redis::Options chosen = patient();
    chosen.onFailure = onFailure;
    chosen.onError = [](const auto& /*error*/) {};
    return chosen;
  }

  ManualClock clock;
  std::optional<RedisServer> server;
  std::optional<redis::Client> client;
  redis::OnFailure onFailure = redis::OnFailure::Closed;
  std::optional<Policy> plan;
  std::array<http::HeaderView, 1> key{{{"X-API-Key", "k1"}}};
  http::Request customer{.path = "/api/x", .peer = "192.0.2.1", .headers = key};
};

Usage usageOf(const http::ClientLimits& client) { return client.peek().at(0).usage.value(); }

/// "key refusals address", for each of them.
std::string listOf(const http::Middleware& limits, std::string_view rule = "default", std::size_t k = 10) {
  std::string list;
  for (const http::RefusedKey& refused : limits.mostRefused(rule, k)) {
    list += refused.key + ' ' + std::to_string(refused.refusals) + ' ' + refused.lastAddress + ';';
  }
  return list;
}

TEST_CASE_METHOD(Shop, "a usage page shows each limit under the client's plan, debt included, and takes nothing") {
  const http::Middleware limits = open(GENERATE(false, true));
  plan = Policy::parse("calendar 5000/month");
  const http::Verdict held = limits.check(customer);
  CHECK(limits.client(customer).only("quota").charge(1199));
  clock.advance(100ms);

  const std::vector<http::LimitStatus> page = limits.client(customer).peek();
  REQUIRE(page.size() == 3);
  CHECK(page[0].usage == Usage{1200, 5000, 31 * 24h - 100ms});
  CHECK(page[1].usage == Usage{1, 100, 500ms});
  CHECK(page[2].usage == Usage{1, 4});

  const http::ClientLimits byKey = limits.clientByApiKey("quota", "k1");
  CHECK(byKey.with(*plan).peek().at(0).available == 3800);
  CHECK(byKey.peek().at(0).available == 0);
  CHECK(usageOf(byKey) == Usage{1200, 1000, 31 * 24h - 100ms});
}

TEST_CASE_METHOD(Shop, "a larger plan tops a quota up for one month") {
  const http::Middleware limits = open(GENERATE(false, true));
  REQUIRE(limits.client(customer).only("quota").decide(1000));
  CHECK_FALSE(limits.check(customer));
  plan = Policy::parse("calendar 1500/month");
  CHECK(limits.check(customer));
  CHECK(limits.client(customer).peek().at(0).available == 499);
  clock.advance(31 * 24h);
  plan.reset();
  CHECK(limits.client(customer).peek().at(0).available == 1000);
}

TEST_CASE_METHOD(Shop, "unblock lifts a block under every plan, and leaves the bill") {
  const http::Middleware limits = open(GENERATE(false, true));
  plan = Policy::parse(GENERATE("calendar 5000/month", "sliding-log 500/h"));
  const http::ClientLimits byRequest = limits.client(customer);
  const http::ClientLimits byKey = limits.clientByApiKey("quota", "k1");
  REQUIRE(byRequest.only("quota").charge(300));
  const bool blocksByKey = GENERATE(false, true);
  REQUIRE((blocksByKey ? byKey : byRequest).blockFor(1h) == 1);
  clock.advance(1ms);
  CHECK(limits.check(customer).retryAfter == 1h - 1ms);
  CHECK(usageOf(byRequest).blockedFor == 1h - 1ms);
  CHECK_FALSE(byRequest.only("quota").decide());

  CHECK((blocksByKey ? byRequest : byKey).unblock() == 1);
  CHECK(usageOf(byRequest).used == 300);
  CHECK(usageOf(byRequest).blockedFor == 0s);
  CHECK(limits.check(customer));
}

TEST_CASE_METHOD(Shop, "a stream is charged as it goes, on one rule, and counts as one request") {
  const http::Middleware limits = open(GENERATE(false, true));
  REQUIRE(limits.check(customer));
  const http::ClientLimits stream = limits.client(customer).only("quota");
  int chunks = 0;
  while (chunks < 9 && stream.decide(300)) ++chunks;
  CHECK(chunks == 3);
  CHECK(stream.decide(100).retryAfter == 31 * 24h);
  CHECK(stream.decide(1001).reason == Reason::TooLarge);
  CHECK(stream.decide(-1).reason == Reason::Invalid);
  CHECK(stream.charge(150));
  CHECK(usageOf(stream).used == 1051);
  CHECK(usageOf(limits.client(customer).only("site")).used == 1);
  CHECK(limits.counts().at(0).admitted == 1);
  CHECK(limits.counts().at(0).refused == 0);
  CHECK(listOf(limits, "quota").empty());
}

TEST_CASE_METHOD(Shop, "a store that is down gives no usage, and confirms nothing") {
  onFailure = GENERATE(redis::OnFailure::Closed, redis::OnFailure::Local);
  const http::Middleware limits = open(true);
  const http::ClientLimits quota = limits.client(customer).only("quota");
  server->kill();
  CHECK_FALSE(quota.peek().at(0).usage);
  CHECK(quota.unblock() == 0);
  CHECK_FALSE(quota.charge(1000));
  CHECK(quota.decide().reason == Reason::StoreDown);
  CHECK_FALSE(limits.check(customer));
  // Only the fallback's refusal says something of the client.
  CHECK(limits.mostRefused("quota", 1).size() == (onFailure == redis::OnFailure::Local ? 1U : 0U));
}

TEST_CASE_METHOD(Shop, "a client's limits say what they cannot do, and a rule that does not apply allows all") {
  const http::Middleware limits = open(false);
  const http::ClientLimits all = limits.client(customer);
  CHECK_COMPLAINS(R"(there is no rule "quote")", all.only("quote"));
  CHECK_COMPLAINS("decide is for one rule, and several apply", all.decide());
  CHECK_COMPLAINS(R"(the rule "places" limits work in flight)", all.only("places").charge());
  CHECK_COMPLAINS("must not be negative", all.only("quota").charge(-1));
  CHECK_COMPLAINS(R"(there is no rule "quote")", limits.mostRefused("quote", 1));
  CHECK(all.only("site").unblock() == 0);
  CHECK(all.with(Policy::parse("7/min")).peek().at(2).available == 4);

  const http::ClientLimits none = limits.client({.path = "/"}).only("quota");
  CHECK(none.peek().empty());
  CHECK(none.decide(5000));
  CHECK(none.charge(5000));
  CHECK(none.unblock() == 0);
}

TEST_CASE("a key made only of host, segment and endpoint is shared, and support leaves it alone") {
  const Policy policy = Policy::parse("5/min");
  const http::Middleware limits{
      {{.name = "host", .limiter = policy, .key = http::byHost()},
       {.name = "tenant",
        .limiter = policy,
        .key = http::byAll({http::byHost(), http::bySegment(1), http::byEndpoint()})},
       {.name = "own", .limiter = policy, .key = http::byAll({http::byHost(), http::byAddress()})},
       {.name = "session", .limiter = policy, .key = http::byCookie("sid")}}};
  const std::array<http::HeaderView, 2> headers{{{"Host", "example.com"}, {"Cookie", "sid=1"}}};
  const http::ClientLimits client = limits.client({.path = "/acme/x", .peer = "192.0.2.1", .headers = headers});
  CHECK(client.blockFor(1h) == 2);
  for (const http::LimitStatus& status : client.peek()) {
    CHECK(status.shared == (status.rule == "host" || status.rule == "tenant"));
    CHECK(status.blocked == !status.shared);
  }
  CHECK(client.unblock() == 2);
}

TEST_CASE("a function of the host is shared however the host is given, and so is a combination without an address") {
  const Policy policy = Policy::parse("5/min");
  const auto tenant = [](const http::Request& request) { return "tenant " + http::byHost()(request); };
  const http::Middleware limits{
      {{.name = "tenant", .limiter = policy, .key = tenant},
       {.name = "agent", .limiter = policy, .key = http::byAll({http::byAddress(), http::byHeader("User-Agent")})}}};
  const std::array<http::HeaderView, 2> headers{{{"Host", "example.com"}, {"User-Agent", "curl"}}};
  const std::string_view host = GENERATE("", "example.com");
  CHECK(limits.client({.peer = "unix", .headers = headers, .host = host}).only("tenant").blockFor(1h) == 0);
  CHECK(limits.client({.peer = "unix", .headers = headers, .host = host}).only("agent").blockFor(1h) == 0);
  CHECK(limits.client({.peer = "192.0.2.1", .headers = headers, .host = host}).blockFor(1h) == 1);
}

TEST_CASE("a rule that only reports counts a stream, and neither stops nor delays it") {
  const bool shadow = GENERATE(false, true);
  const http::Middleware limits{{.limiter = Policy::parse("leaky-bucket 2/min"), .shadow = shadow},
                                {.dryRun = !shadow, .clock = ManualClock{}}};
  for (int i = 0; i < 3; ++i) {
    const Decision decision = limits.client({}).decide();
    CHECK(decision);
    CHECK(decision.delay == 0s);
    CHECK(decision.retryAfter == 0s);
  }
  CHECK(usageOf(limits.client({})).used == 2);
}

TEST_CASE("a stream keeps its policy through a reload, and its charges count under the new one") {
  const ManualClock clock;
  const http::Middleware limits{{.limiter = Policy::parse("10/min")}, {.clock = clock}};
  const http::ClientLimits stream = limits.client({});
  limits.reload({{.limiter = Policy::parse(GENERATE("20/min", "2/min"))}});
  CHECK(stream.charge(1));
  CHECK(stream.decide(3));
  CHECK(usageOf(stream).limit == 10);
  CHECK(usageOf(limits.client({})).used == 4);
}

TEST_CASE("a ban shows in one event and in the counts, and a stream leads to none") {
  std::string events;
  const auto note = [&events](const http::Event& event) { events += event.banned ? 'B' : '.'; };
  const http::Rule rule{.limiter = Policy::parse("1/h"), .ban = http::Ban{.after = 2, .within = 1min, .lasts = 2h}};
  const http::Middleware limits{rule, {.onDecision = note, .clock = ManualClock{}}};
  const http::Request guesser{.peer = "192.0.2.1"};
  for (int i = 0; i < 4; ++i) CHECK(limits.client(guesser).decide().allowed == (i == 0));
  admittedOf(limits, guesser, 1);
  CHECK(limits.client(guesser).unblock() == 1);  // which forgets that refusal
  admittedOf(limits, guesser, 4);
  CHECK(events == "..B..");
  CHECK(limits.check(guesser).retryAfter == 2h);
  limits.reload({rule});
  CHECK(limits.counts().at(0).bans == 1);
  CHECK(seriesOf(limits.metrics(), R"(ratekit_bans_total{rule="default"})") == 1);
}

TEST_CASE("a verdict has the exact wait of its refusal") {
  const http::Middleware limits{{{.name = "thirds", .limiter = Policy::tokenBucket(1, perSecond(3))},
                                 {.name = "shut", .path = "/shut", .limiter = Policy::tokenBucket(0)}},
                                {.clock = ManualClock{}}};
  CHECK(limits.check({}).retryAfter == 0s);
  CHECK(limits.check({}).retryAfter == 333'333'334ns);
  CHECK(limits.check({.path = "/shut"}).retryAfter == never);
}

TEST_CASE("the most refused come first, each with its last address, also in shadow and after a reload") {
  http::Rule rule{.limiter = Policy::tokenBucket(1), .shadow = GENERATE(false, true)};
  const http::Middleware limits{rule, {.trustedProxies = {"10.0.0.1"}, .clock = ManualClock{}}};
  const std::array<http::HeaderView, 1> forwarded{{{"X-Forwarded-For", "192.0.2.1"}}};
  admittedOf(limits, {.peer = "192.0.2.9"}, 1);
  CHECK(listOf(limits).empty());
  CHECK(http::detail::MiddlewareAccess::rules(limits)->rules.at(0)->tally->mostRefused.find() == nullptr);

  admittedOf(limits, {.peer = "10.0.0.1", .headers = forwarded}, 3);
  admittedOf(limits, {.peer = "2001:db8::1"}, 5);
  admittedOf(limits, {}, 2);
  rule.limiter = Policy::tokenBucket(0);
  limits.reload({rule});
  admittedOf(limits, {.peer = "2001:db8::2"}, 1);
  CHECK(listOf(limits) == "2001:db8::/64 5 2001:db8::2;192.0.2.1 2 192.0.2.1;unknown 1 ;");
  CHECK(listOf(limits, "default", 1) == "2001:db8::/64 5 2001:db8::2;");
  CHECK(listOf(limits, "default", 0).empty());
}

TEST_CASE("refusals are listed for two and a half to five minutes, and then make way for new ones") {
  ManualClock clock;
  const http::Middleware limits{{.limiter = Policy::tokenBucket(0)}, {.clock = clock}};
  clock.advance(149s);
  for (int i = 0; i < 120; ++i) admittedOf(limits, {.peer = "198.51.100." + std::to_string(i)}, 3);
  admittedOf(limits, {.peer = "192.0.2.1"}, 9);
  clock.advance(150s);
  admittedOf(limits, {.peer = "192.0.2.1"}, 1);
  CHECK(listOf(limits, "default", 1) == "192.0.2.1 10 192.0.2.1;");
  CHECK(limits.mostRefused("default", 1000).size() == 100);
  clock.advance(1s);
  admittedOf(limits, {.peer = "192.0.2.2"}, 2);
  CHECK(listOf(limits) == "192.0.2.2 2 192.0.2.2;192.0.2.1 1 192.0.2.1;");
  clock.advance(5min);
  CHECK(listOf(limits).empty());
}

TEST_CASE("a flood from several threads is counted to within a tenth, while it is being listed", "[threads]") {
  const http::Middleware limits{{.limiter = Policy::tokenBucket(0)}, {.clock = ManualClock{}}};
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread{[&limits] { admittedOf(limits, {.peer = "192.0.2.1"}, 2500); }};
    }
    for (int i = 0; i < 100; ++i) CHECK(limits.mostRefused("default", 5).size() <= 1);
  }
  const http::RefusedKey flood = limits.mostRefused("default", 5).at(0);
  CHECK(flood.refusals > 9'000);
  CHECK(flood.refusals < 11'000);
}

}  // namespace support_test
