#pragma once

#include <exception>
#include <functional>
#include <iostream>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include <ratekit/http/config.hpp>
#include <ratekit/http/redis_rules.hpp>
#include <ratekit/redis.hpp>

#include "server_flags.hpp"
#include "text.hpp"

namespace support {

/// The file that --config names, as a server reads it at its start and for each reload. It must outlive the rules.
class RuleFile {
 public:
  /// Throws for a rule that the program cannot use.
  using RuleCheck = std::function<void(const ratekit::http::Rule&)>;

  RuleFile(const ServerFlags& flags, const std::string& nameInRedis, RuleCheck checkRule = {})
      : path_{flags.config.value_or("")}, planHeader_{flags.planHeader}, checkRule_{std::move(checkRule)} {
    if (flags.redis) inRedis_.emplace(client_.emplace(*flags.redis), redisOptions(flags, nameInRedis));
  }

  ratekit::http::Middleware load() {
    const ratekit::http::Config config = read();
    return ratekit::http::Middleware{config.rules, config.options};
  }

  /// Logs the outcome. After a mistake the old rules stay.
  void reload(const ratekit::http::Middleware& limits) {
    try {
      const ratekit::http::Config config = read();
      limits.reload(config.rules, config.options);
      std::cout << "reloaded; rules: " << config.rules.size() << std::endl;
    } catch (const std::exception& error) {
      std::cerr << error.what() + std::string{"; the old rules stay in force\n"};
    }
  }

 private:
  ratekit::http::Config read() {
    ratekit::http::Config config = ratekit::http::Config::load(
        path_,
        [name = planHeader_](const ratekit::http::Request& request) { return std::string{request.header(name)}; });
    // An editor may empty a file before it writes it.
    if (config.rules.empty()) throw std::invalid_argument{path_ + " has no [[rule]]"};
    for (const ratekit::http::Rule& rule : config.rules) {
      if (rule.plan && planHeader_.empty()) {
        throw std::invalid_argument{"the rule " + text::quote(rule.name) +
                                    " has plans; say with --plan-header which header chooses among them"};
      }
      if (checkRule_) checkRule_(rule);
    }
    if (inRedis_) config.rules = (*inRedis_)(config.rules);
    return config;
  }

  std::string path_;
  std::string planHeader_;
  RuleCheck checkRule_;
  std::optional<ratekit::redis::Client> client_;
  std::optional<ratekit::http::RedisRules> inRedis_;
};

}  // namespace support
