#pragma once

#include <array>
#include <string_view>

#include <ratekit/http/rule.hpp>

// What a rule needs to know of a request. Its key is a function, so that is found out by its type, or by trying it.

namespace replay {

inline bool isKeyedLike(const ratekit::http::Rule& rule, const ratekit::http::KeyGenerator& example) {
  return rule.key.target_type() == example.target_type();
}

inline bool readsQuery(const ratekit::http::Rule& rule) { return isKeyedLike(rule, ratekit::http::byQuery("any")); }

inline bool readsHeader(const ratekit::http::Rule& rule, std::string_view name) {
  const std::array headers{ratekit::http::HeaderView{name, "Bearer any"}};
  return rule.key({.headers = headers}) != rule.key({});
}

/// What the client must send for the rule to have a key other than its address. Empty if there is no such thing.
inline std::string_view credentialOf(const ratekit::http::Rule& rule) {
  if (isKeyedLike(rule, ratekit::http::byHeader("any"))) return "header";
  if (isKeyedLike(rule, ratekit::http::byBearerToken())) return "bearer token";
  return readsQuery(rule) ? "query parameter" : "";
}

inline bool hasPath(const ratekit::http::Rule& rule) { return !rule.path.empty() && rule.path != "*"; }
inline bool hasMethod(const ratekit::http::Rule& rule) { return !rule.method.empty() && rule.method != "*"; }
inline bool limitsInFlight(const ratekit::http::Rule& rule) { return rule.limiter.limitsWorkInFlight(); }

}  // namespace replay
