#include <cstdlib>

#include "generate.hpp"
#include "run.hpp"
#include "shrink.hpp"
#include "support/catch.hpp"

namespace {

std::optional<std::uint64_t> numberIn(const char* variable) {
  const char* text = std::getenv(variable);
  if (text == nullptr) return std::nullopt;
  const std::string digits = text;
  if (digits.empty() || digits.find_first_not_of("0123456789") != std::string::npos) {
    FAIL(variable << " is \"" << digits << "\"; expected a whole number");
  }
  return std::stoull(digits);
}

/// RATEKIT_SEED runs that seed alone, and RATEKIT_RUNS that many, from it or from 0.
void simulate(bool isRedis, std::uint64_t usualRuns) {
  using namespace simulation;
  const std::optional<std::uint64_t> chosen = numberIn("RATEKIT_SEED");
  const std::uint64_t first = chosen.value_or(0);
  const std::uint64_t runs = numberIn("RATEKIT_RUNS").value_or(chosen ? 1 : usualRuns);
  const RedisServer server;
  ratekit::redis::Client client{server.url()};
  const auto fails = [&](const Sequence& sequence) { return findFailure(sequence, client).has_value(); };

  for (std::uint64_t seed = first; seed - first < runs; ++seed) {
    const Sequence sequence = generate(seed, isRedis);
    const std::optional<std::string> failure = findFailure(sequence, client);
    if (!failure) continue;
    const Sequence shortest = shrink(sequence, fails);
    FAIL("RATEKIT_SEED=" << seed << " fails in " << shortest.steps.size() << " steps, "
                         << findFailure(shortest, client).value_or(*failure));
  }
  SUCCEED(runs << " sequences kept every claim");
}

}  // namespace

TEST_CASE("random sequences keep every claim in memory", "[memory]") { simulate(false, 600); }

TEST_CASE("random sequences keep every claim in Redis", "[redis]") { simulate(true, 250); }
