#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <ratekit/detail/store/store_counts.hpp>
#include <ratekit/version.hpp>

namespace ratekit::http {

/// `held` and `evictions`.
using KeyCounts = ratekit::detail::KeyCounts;
/// `calls`, `failures`, `totalTime`, and how many calls were `within` each of `CallCounts::bounds`.
using CallCounts = ratekit::detail::CallCounts;

/// What one rule has done in this process, since a rule of its name was first loaded.
struct RuleCounts {
  std::string name;
  std::uint64_t admitted = 0;
  std::uint64_t refused = 0;               ///< by this rule
  std::uint64_t shadowRefused = 0;         ///< would have been, but for `shadow` or `dryRun`
  std::uint64_t storeDown = 0;             ///< answered by `onFailure`, either way
  std::optional<KeyCounts> keys{};         ///< of a limit in memory
  std::optional<CallCounts> store{};       ///< of a `redis::Limiter`
  std::optional<std::int64_t> inFlight{};  ///< of a limit on work in flight: the places held now
  std::uint64_t bans = 0;                  ///< that a refusal in this process has started
};

/// A key that a rule has refused lately. `Middleware::mostRefused` lists them.
struct RefusedKey {
  std::string key;             ///< as it is stored, for `clientByKey`. A client may have chosen its bytes
  std::uint64_t refusals = 0;  ///< an estimate
  std::string lastAddress{};   ///< as `Event::client` has it
};

}  // namespace ratekit::http
