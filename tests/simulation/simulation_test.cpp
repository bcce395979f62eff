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
  // The story is kept, since a failure that hangs on the order of a limiter's own hashes need not show again.
  std::string story;
  const auto fails = [&](const Sequence& sequence) {
    const std::optional<std::string> failure = findFailure(sequence, client);
    if (failure) story = *failure;
    return failure.has_value();
  };

  for (std::uint64_t seed = first; seed - first < runs; ++seed) {
    const Sequence sequence = generate(seed, isRedis);
    if (!fails(sequence)) continue;
    const Sequence shortest = shrink(sequence, fails);
    FAIL("RATEKIT_SEED=" << seed << " fails in " << shortest.steps.size() << " steps, " << story);
  }
  SUCCEED(runs << " sequences kept every claim");
}

}  // namespace

TEST_CASE("random sequences keep every claim in memory", "[memory]") { simulate(false, 600); }

TEST_CASE("random sequences keep every claim in Redis", "[redis]") { simulate(true, 250); }
