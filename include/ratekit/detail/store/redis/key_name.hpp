#pragma once

#include <string>
#include <string_view>

#include <ratekit/detail/vocabulary/percent.hpp>
#include <ratekit/policy.hpp>

namespace ratekit::redis::detail {

using namespace ratekit::detail;

inline const Policy& checkedForRedis(const Policy& policy) {
  const Nanos period = policy.rate().period().count();
  if (period % 1000 != 0 && policy.algorithm() != AlgorithmKind::Unlimited) {
    fail("the period is ", period, " ns; Redis keeps time in whole microseconds");
  }
  return policy;
}

/// "ratekit:1:NAME:ALGORITHM:PERIOD:KEY". Braces are escaped, so no caller can pick a cluster slot.
inline std::string keyName(std::string_view name, const Policy& policy, std::string_view key) {
  std::string text;
  text.reserve(48 + name.size() + key.size());
  appendPercentEncoded(text.append("ratekit:1:"), name, "{}:");
  text.append(":").append(nameOf(policy.algorithm())).append(":");
  text.append(std::to_string(policy.rate().period().count() / 1000)).append(":");
  appendPercentEncoded(text, key, "{}");
  return text;
}

}  // namespace ratekit::redis::detail
