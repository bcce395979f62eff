#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include <ratekit/detail/algorithm/table.hpp>
#include <ratekit/detail/redis/script_command.hpp>
#include <ratekit/detail/redis/scripts/bucket.hpp>
#include <ratekit/detail/redis/scripts/calendar.hpp>
#include <ratekit/detail/redis/scripts/fixed_window.hpp>
#include <ratekit/detail/redis/scripts/ledger.hpp>
#include <ratekit/detail/redis/scripts/sliding_counter.hpp>
#include <ratekit/detail/redis/scripts/sliding_log.hpp>

namespace ratekit::redis::detail {

using namespace ratekit::detail;

inline void substitute(std::string& text, std::string_view name, std::string_view statements) {
  for (std::size_t at = text.find(name); at != std::string::npos; at = text.find(name, at + statements.size())) {
    text.replace(at, name.size(), statements);
  }
}

/// It is never sent.
inline std::string branchOf(const AlgorithmRow<UnlimitedAlgorithm>& /*row*/) { return {}; }

template <class A>
std::string branchOf(const AlgorithmRow<A>& row) {
  std::string text = std::string{"if algorithm == '"}.append(row.name).append("' then").append(algorithmFrame);
  substitute(text, "$loadLedger", ledgerScript);
  substitute(text, "$load", LuaPort<A>::load);
  if constexpr (requires { LuaPort<A>::windows; }) substitute(text, "$windows", LuaPort<A>::windows);
  substitute(text, "$advance", LuaPort<A>::advance);
  substitute(text, "$report", LuaPort<A>::report);
  substitute(text, "$adopt", LuaPort<A>::adopt);
  substitute(text, "$take", LuaPort<A>::take);
  substitute(text, "$giveBack", LuaPort<A>::giveBack);
  substitute(text, "$untilRest", LuaPort<A>::untilRest);
  substitute(text, "$save", LuaPort<A>::save);
  return text.append("end\n");
}

/// The one script of all rate limits, with a branch for each row of the table of algorithms.
inline const Script& limitScript() {
  // It is never destroyed, since a static limiter may still need it at exit.
  static const Script* const script = [] {
    std::string source{scriptFrame};
    substitute(source, "$arithmetic", arithmeticScript);
    substitute(source, "$algorithms",
               std::apply([](const auto&... rows) { return (branchOf(rows) + ...); }, algorithms));
    return new Script{std::move(source)};
  }();
  return *script;
}

inline const Script& deleteScript() {
  static const Script* const script = new Script{"return {redis.call('DEL', KEYS[1])}"};
  return *script;
}

}  // namespace ratekit::redis::detail
