#pragma once

// Rules from a TOML file. Link ratekit::config. It needs exceptions.

#include <filesystem>
#include <string_view>
#include <vector>

#include <ratekit/detail/http/config/config_reader.hpp>
#include <ratekit/http/middleware.hpp>

namespace ratekit::http {

/// What a file says, for `Middleware{config.rules, config.options}`.
struct Config {
  /// Gives the name of a request's plan. A rule that has no plan of that name uses its `policy`. A file with plans is
  /// refused without such a function. It is called from many threads at once.
  using PlanChooser = detail::PlanChooser;

  std::vector<Rule> rules;
  Options options;

  /// An error names the line and the cause.
  static Parsed<Config> tryParse(std::string_view text, const PlanChooser& choosePlan = {}) {
    return from(detail::parseRulesFile(text, "", choosePlan));
  }
  static Config parse(std::string_view text, const PlanChooser& choosePlan = {}) {
    return tryParse(text, choosePlan).value();
  }

  /// An error names the file too.
  static Parsed<Config> tryLoad(const std::filesystem::path& file, const PlanChooser& choosePlan = {}) {
    return from(detail::loadRulesFile(file, choosePlan));
  }
  static Config load(const std::filesystem::path& file, const PlanChooser& choosePlan = {}) {
    return tryLoad(file, choosePlan).value();
  }

 private:
  static Parsed<Config> from(const Parsed<detail::RulesFile>& parsed) {
    if (!parsed) return detail::ParseError{parsed.error()};
    const auto& [fileRules, fileOptions] = parsed.value();
    return Config{{fileRules.begin(), fileRules.end()}, fileOptions};
  }
};

}  // namespace ratekit::http
