#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <tuple>

#include <ratekit/detail/algorithm/table.hpp>
#include <ratekit/detail/store/redis/scripts/bucket.hpp>
#include <ratekit/detail/store/redis/scripts/calendar.hpp>
#include <ratekit/detail/store/redis/scripts/fixed_window.hpp>
#include <ratekit/detail/store/redis/scripts/ledger.hpp>
#include <ratekit/detail/store/redis/scripts/sliding_counter.hpp>
#include <ratekit/detail/store/redis/scripts/sliding_log.hpp>
#include <ratekit/detail/vocabulary/sha1.hpp>

namespace ratekit::redis::detail {

using namespace ratekit::detail;

/// The one script, with a branch for each row of the table of algorithms.
struct Script {
  std::string source{scriptFrame};
  std::string sha;

  static const Script& get() {
    static const Script script;
    return script;
  }

 private:
  Script() {
    fill(source, "$arithmetic", arithmeticScript);
    fill(source, "$algorithms", std::apply([](const auto&... rows) { return (branchOf(rows) + ...); }, algorithms));
    sha = sha1(source);
  }

  static void fill(std::string& text, std::string_view name, std::string_view statements) {
    for (std::size_t at = text.find(name); at != std::string::npos; at = text.find(name, at + statements.size())) {
      text.replace(at, name.size(), statements);
    }
  }

  /// It is never sent.
  static std::string branchOf(const AlgorithmRow<UnlimitedAlgorithm>& /*row*/) { return {}; }

  template <class A>
  static std::string branchOf(const AlgorithmRow<A>& row) {
    std::string text = std::string{"if algorithm == '"}.append(row.name).append("' then").append(algorithmFrame);
    fill(text, "$loadLedger", ledgerScript);
    fill(text, "$load", Twin<A>::load);
    if constexpr (requires { Twin<A>::windows; }) fill(text, "$windows", Twin<A>::windows);
    fill(text, "$advance", Twin<A>::advance);
    fill(text, "$report", Twin<A>::report);
    fill(text, "$adopt", Twin<A>::adopt);
    fill(text, "$take", Twin<A>::take);
    fill(text, "$giveBack", Twin<A>::giveBack);
    fill(text, "$untilRest", Twin<A>::untilRest);
    fill(text, "$save", Twin<A>::save);
    return text.append("end\n");
  }
};

}  // namespace ratekit::redis::detail
