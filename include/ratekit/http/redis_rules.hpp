#pragma once

// Link ratekit::redis.

#include <map>
#include <string>
#include <utility>
#include <vector>

#include <ratekit/http/rule.hpp>
#include <ratekit/redis/concurrency_limiter.hpp>
#include <ratekit/redis/limiter.hpp>

namespace ratekit::http {

/// Puts rules that have a bare `Policy` or `InFlight`, as those of a file do, in Redis. Use the same one for each
/// reload: it remembers a rule's limiter, and with it what the `Local` fallback has counted. Not thread-safe.
class RedisRules {
 public:
  /// Each rule's limiter gets these options, and the name "<options.name>/<the rule's name>". `transport` must outlive
  /// the rules.
  RedisRules(redis::Transport& transport, redis::Options options)
      : transport_{&transport}, options_{std::move(options)} {}

  [[nodiscard]] std::vector<Rule> operator()(std::vector<Rule> rules) {
    for (Rule& rule : rules) {
      const std::string name = options_.name + '/' + rule.name;
      const detail::LimiterArg given = rule.limiter;
      if (given.inFlight) {
        rule.limiter = redis::ConcurrencyLimiter{
            *transport_, *given.inFlight, {name, options_.onFailure, options_.timeout, options_.onError}};
      } else if (given.policy && !given.store) {
        redis::Options options = options_;
        options.name = name;
        rule.limiter =
            limiters_.try_emplace(name, *transport_, *given.policy, options).first->second.with(*given.policy);
      }
    }
    return rules;
  }

 private:
  redis::Transport* transport_;
  redis::Options options_;
  std::map<std::string, redis::Limiter> limiters_;
};

}  // namespace ratekit::http
