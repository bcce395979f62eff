#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <ratekit/detail/front/http/limiter_arg.hpp>
#include <ratekit/detail/store/arrange.hpp>

namespace ratekit::http::detail {

/// What one request owes its rules, as operations. An operation's `index` is that of its charge.
class Charges {
 public:
  struct Charge {
    std::size_t rule;
    std::string key;
  };

  void add(std::size_t rule, const LimiterArg& limiter, std::string key, Count n) {
    if (charges_.empty()) {
      charges_.reserve(usualCount);
      operations_.reserve(usualCount);
    }
    operations_.push_back({.store = limiter.store.get(),
                           .policy = limiter.policy ? &*limiter.policy : nullptr,
                           .n = n,
                           .index = static_cast<int>(charges_.size())});
    charges_.push_back({rule, std::move(key)});
  }

  /// To be called once, after the last `add`.
  std::span<Operation> arranged() {
    for (std::size_t i = 0; i < charges_.size(); ++i) operations_[i].key = KeyRef::of(charges_[i].key);
    if (operations_.size() > 1) operations_.resize(arrange(operations_).size());
    return operations_;
  }

  [[nodiscard]] std::span<Operation> operations() noexcept { return operations_; }
  [[nodiscard]] const Charge& of(const Operation& operation) const noexcept {
    return charges_[static_cast<std::size_t>(operation.index)];
  }

 private:
  static constexpr std::size_t usualCount = 2;

  std::vector<Charge> charges_;
  std::vector<Operation> operations_;
};

}  // namespace ratekit::http::detail
