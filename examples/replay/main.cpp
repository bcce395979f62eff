// Shows what rate limits would have done to the traffic in an access log.

#include <CLI/CLI.hpp>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <string>
#include <system_error>
#include <vector>

#include "report.hpp"
#include "simulation.hpp"
#include "traffic.hpp"

namespace {

struct Arguments {
  std::vector<std::string> policies;
  std::string key = "ip";
  std::string svg;
  bool json = false;
  std::string log;
};

[[noreturn]] void failOn(const std::string& what) { throw std::system_error{errno, std::generic_category(), what}; }

void run(const Arguments& arguments) {
  using namespace replay;
  std::vector<ratekit::Policy> policies;
  policies.reserve(arguments.policies.size());
  for (const std::string& policy : arguments.policies) policies.push_back(ratekit::Policy::parse(policy));
  std::error_code ignored;
  if (std::filesystem::equivalent(arguments.log == "-" ? "/dev/stdin" : arguments.log, arguments.svg, ignored)) {
    throw std::runtime_error{"--svg names the log itself, which would be overwritten"};
  }

  std::ifstream file;
  if (arguments.log != "-") {
    file.open(arguments.log, std::ios::binary);
    if (file.is_open()) file.peek();
    if (file.fail()) failOn("cannot read " + arguments.log);
  }
  const std::map<std::string, KeyBy> keys{{"ip", KeyBy::Ip}, {"path", KeyBy::Path}, {"all", KeyBy::All}};
  const Traffic traffic = readTraffic(file.is_open() ? file : std::cin, keys.at(arguments.key));
  if (traffic.unreadable > 0) {
    std::cerr << "ratekit_replay: skipped " << traffic.unreadable << " unreadable line(s); the first is "
              << traffic.firstUnreadable << '\n';
  }

  std::vector<Outcome> outcomes;
  outcomes.reserve(policies.size());
  for (const ratekit::Policy& policy : policies) outcomes.push_back(simulate(traffic, policy));
  (arguments.json ? writeJson : writeText)(std::cout, traffic, outcomes);
  if (!std::cout.flush()) failOn("cannot write the report");
  if (!arguments.svg.empty()) {
    std::ofstream svg{arguments.svg};
    writeSvg(svg, traffic, outcomes);
    if (!svg.flush()) failOn("cannot write " + arguments.svg);
  }
}

}  // namespace

int main(int argc, char** argv) {
  std::ios::sync_with_stdio(false);
  std::cin.tie(nullptr);
  Arguments arguments;
  CLI::App app{"Shows what rate limits would have done to the traffic in an nginx or Apache access log."};
  app.add_option("--policy", arguments.policies, "A limit to try, such as \"sliding-log 20/min\"; may be repeated")
      ->required()
      ->allow_extra_args(false);
  app.add_option("--key", arguments.key, "One limit for each client (the default), for each path, or for all requests")
      ->transform(CLI::IsMember({"ip", "path", "all"}, CLI::ignore_case));
  app.add_option("--svg", arguments.svg, "Draw admitted and refused over time into this file");
  app.add_flag("--json", arguments.json, "Print JSON");
  app.add_option("log", arguments.log, "In Common or Combined format; - for standard input")->required();
  CLI11_PARSE(app, argc, argv);

  try {
    run(arguments);
  } catch (const std::exception& error) {
    std::cerr << "ratekit_replay: " << error.what() << '\n';
    return 1;
  }
}
