#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <ratekit/version.hpp>

namespace ratekit::redis::detail {

struct UnnamedLimiter {
  std::string keyPrefix;
  std::string policy;
};

/// The limiters on one transport that have the default name. Thread-safe.
class UnnamedLimiters {
 public:
  UnnamedLimiters() = default;
  // A copy of a transport has limiters of its own.
  UnnamedLimiters(const UnnamedLimiters& /*other*/) noexcept {}
  UnnamedLimiters& operator=(const UnnamedLimiters& /*other*/) noexcept { return *this; }  // NOLINT(*-self-assignment)

  /// Returns the policy of a living limiter with the same keys and another policy, the first time that the two meet.
  std::optional<std::string> add(const std::shared_ptr<UnnamedLimiter>& added) {
    const std::lock_guard lock{mutex_};
    std::erase_if(limiters_, [](const auto& weak) { return weak.expired(); });
    std::optional<std::string> clash;
    bool isKnown = false;
    for (const auto& weak : limiters_) {
      const auto other = weak.lock();
      if (!other || other->keyPrefix != added->keyPrefix) continue;
      isKnown = isKnown || other->policy == added->policy;
      clash = other->policy;
    }
    limiters_.emplace_back(added);
    return isKnown ? std::nullopt : clash;
  }

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<UnnamedLimiter>> limiters_;
};

}  // namespace ratekit::redis::detail
