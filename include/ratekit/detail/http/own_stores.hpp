#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include <ratekit/clock/any_clock.hpp>
#include <ratekit/keyed_limiter.hpp>

namespace ratekit::http::detail {

using namespace ratekit::detail;

/// The memory of a rule that has a bare `Policy`. Copies share it.
///
/// Unless a clock is given, aligned windows follow UTC, as they do in Redis, and all else `steady_clock`. That takes
/// two stores, and a key's block is kept in both.
class OwnStores {
 public:
  RATEKIT_DETAIL_COLD OwnStores(const Policy& policy, const std::optional<AnyClock>& clock)
      : steady_{make(policy, clock.value_or(AnyClock{}))},
        aligned_{clock ? steady_ : make(policy, std::chrono::system_clock{})} {
    if (clock) return;
    tidyAlong(keyed(steady_), aligned_);
    tidyAlong(keyed(aligned_), steady_);
  }

  [[nodiscard]] const std::shared_ptr<Store>& storeFor(const Policy& policy) const noexcept {
    return isAligned(policy.algorithm()) ? aligned_ : steady_;
  }

  /// Makes `policy` that of the calls which bring none, and converts nothing.
  void adopt(const Policy& policy) const { keyed(storeFor(policy)).adopt(PolicyAccess::settings(policy)); }

  /// Tells the other store what an operation under `policy` did to a key's block.
  void shareBlock(const Operation& applied, const Policy& policy) const {
    if (steady_ == aligned_) return;
    Keyed& other = keyed(storeFor(policy) == steady_ ? aligned_ : steady_);
    if (applied.verb != Verb::Block) {
      if (other.table.isOpen()) applyOne({&other, applied.key, nullptr, Verb::Unblock});
    } else if (!applied.changesNothing() && policy.capacity() != unlimited) {
      other.copyBlock(applied.key.text(), applied.span);
    }
  }

  void addCounts(StoreCounts& counts) const {
    steady_->addCounts(counts);
    if (aligned_ != steady_) aligned_->addCounts(counts);
  }

  RATEKIT_DETAIL_COLD static std::shared_ptr<Store> make(const Policy& policy, const AnyClock& clock) {
    return std::make_shared<Keyed>(PolicyAccess::settings(policy), clock, KeyedOptions{});
  }

 private:
  using Keyed = KeyedStore<std::string, AnyClock>;

  static Keyed& keyed(const std::shared_ptr<Store>& store) noexcept { return static_cast<Keyed&>(*store); }

  /// After a reload one of the two may get no more calls, and its keys must still be forgotten.
  static void tidyAlong(Keyed& called, const std::shared_ptr<Store>& other) {
    called.table.onSweep = [weak = std::weak_ptr{other}] {
      const std::shared_ptr<Store> store = weak.lock();
      if (store && keyed(store).table.isOpen()) keyed(store).table.tidyUnasked(keyed(store).clock.now());
    };
  }

  std::shared_ptr<Store> steady_;
  std::shared_ptr<Store> aligned_;
};

}  // namespace ratekit::http::detail
