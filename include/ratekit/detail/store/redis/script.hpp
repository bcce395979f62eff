#pragma once

#include <array>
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

/// It is never sent.
template <>
struct Twin<UnlimitedAlgorithm> {
  static constexpr std::array<std::string_view, 0> parts{};
};

/// The one script, with a branch for each row of the table of algorithms.
struct Script {
  std::string source = std::string{scriptHead}.append(ledgerScript).append(scriptLoop);
  std::string sha;

  static const Script& get() {
    static const Script script;
    return script;
  }

 private:
  Script() {
    const auto addBranch = [this, keyword = "if"]<class A>(const AlgorithmRow<A>& row) mutable {
      source.append(std::exchange(keyword, "elseif")).append(" algorithm == '").append(row.name).append("' then\n");
      for (const std::string_view part : Twin<A>::parts) source += part;
    };
    std::apply([add = addBranch](const auto&... rows) mutable { (add(rows), ...); }, algorithms);
    sha = sha1(source.append("end").append(scriptTail));
  }
};

}  // namespace ratekit::redis::detail
