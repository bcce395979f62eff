#include <ratekit/policy_limiter.hpp>

#include "fuzz.hpp"

using ratekit::Policy;

void fuzz(std::string_view input) {
  const auto policy = Policy::tryParse(input);
  if (!policy) return expectReadable(policy.error());
  expect(Policy::parse(policy.value().toString()) == policy.value(), "a policy reads back");
  ratekit::PolicyLimiter limiter{policy.value(), ratekit::ManualClock{}};
  expect(limiter.decide(policy.value().capacity()).allowed, "a new limiter admits its capacity");
}
