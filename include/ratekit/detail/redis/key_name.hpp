#pragma once

#include <string>
#include <string_view>

#include <ratekit/detail/vocabulary/percent.hpp>
#include <ratekit/policy.hpp>

namespace ratekit::redis::detail {

using namespace ratekit::detail;

/// "ratekit:1:NAME:ALGORITHM:PERIOD:KEY". Braces are escaped, so no caller can pick a cluster slot. With `colocate` it
/// is "ratekit:2:NAME:ALGORITHM:PERIOD:{:KEY}", whose slot depends on the key alone. The colon keeps the tag from being
/// empty.
inline std::string keyName(std::string_view name, const Policy& policy, std::string_view key, bool colocate = false) {
  const PolicyNumbers& numbers = PolicyAccess::settings(policy).numbers;
  std::string text;
  text.reserve(56 + name.size() + key.size());
  appendPercentEncoded(text.append(colocate ? "ratekit:2:" : "ratekit:1:"), name, "{}:");
  text.append(":").append(nameOf(policy.algorithm())).append(":").append(std::to_string(numbers.period / 1000));
  if (policy.algorithm() == AlgorithmKind::CalendarWindow) text.append("@").append(std::to_string(numbers.anchor));
  appendPercentEncoded(text.append(colocate ? ":{:" : ":"), key, "{}");
  if (colocate) text += '}';
  return text;
}

/// The key of a limit's ticket record, in the same slot. The script makes the same name.
inline std::string recordName(const std::string& key) {
  return "ratekit:tickets:" + (key.find('{') != std::string::npos ? key : '{' + key + '}');
}

}  // namespace ratekit::redis::detail
