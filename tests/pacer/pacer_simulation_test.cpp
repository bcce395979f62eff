#include "support/catch.hpp"
#include "support/paced_api.hpp"

TEST_CASE("a pacer uses 90% of each vendor's allowance, with at most 1% refused") {
  const auto [kind, text] = GENERATE(table<std::string, std::string>({
      {"GitHub", "fixed-window 100/min"},
      {"X", "fixed-window 50/15s"},
      {"Discord", "fixed-window 5/2s"},
      {"OpenAI", "200/min"},
      {"Anthropic", "200/min"},
      {"Shopify", "2/s capacity=40"},
  }));
  CAPTURE(kind);
  const ManualClock clock;
  const Policy policy = Policy::parse(text);
  const paced::Tally tally = paced::run(paced::vendor(kind, policy, clock), clock, 3min).front();
  CHECK(100 * tally.refused <= tally.served);
  CHECK(10 * tally.served >= 9 * paced::allowance(policy, 3min));
}

TEST_CASE("a pacer uses 90% of an allowance of tokens") {
  const ManualClock clock;
  const Policy tokens = Policy::parse("60000/min");
  const paced::Server server = paced::vendor(GENERATE("OpenAI", "Anthropic"), Policy::parse("500/min"), clock, tokens);
  const paced::Tally tally = paced::run(server, clock, 3min, 1, 2000).front();
  CHECK(100 * tally.refused <= tally.served);
  CHECK(10 * tally.tokens >= 9 * paced::allowance(tokens, 3min));
}

TEST_CASE("a pacer reads every dialect that the middleware writes") {
  using http::Dialect;
  const Dialect dialect =
      GENERATE(Dialect::GitHub, Dialect::IetfDraft06, Dialect::IetfDraft07, Dialect::IetfDraft10, Dialect::IetfDraft12);
  const Policy policy = Policy::parse(GENERATE("100/min", "fixed-window 60/30s", "sliding-log 60/30s"));
  CAPTURE(dialect, policy);
  const ManualClock clock;
  const paced::Tally tally = paced::run(paced::middleware(dialect, policy, clock), clock, 2min).front();
  CHECK(100 * tally.refused <= tally.served);
  CHECK(10 * tally.served >= 9 * paced::allowance(policy, 2min));
}

TEST_CASE("two pacers on one quota back off, and still use it") {
  const auto [kind, text] = GENERATE(table<std::string, std::string>(
      {{"GitHub", "fixed-window 200/min"}, {"OpenAI", "200/min"}, {"Shopify", "2/s capacity=40"}}));
  CAPTURE(kind);
  const ManualClock clock;
  const Policy policy = Policy::parse(text);
  const auto tallies = paced::run(paced::vendor(kind, policy, clock), clock, 3min, 2);
  const std::int64_t served = tallies[0].served + tallies[1].served;
  CHECK(5 * (tallies[0].refused + tallies[1].refused) <= served);
  CHECK(10 * served >= 9 * paced::allowance(policy, 3min));
}
