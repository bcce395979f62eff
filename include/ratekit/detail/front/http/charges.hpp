#pragma once

#include <cstddef>
#include <forward_list>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <ratekit/detail/front/http/limiter_arg.hpp>
#include <ratekit/detail/front/http/open_charges.hpp>
#include <ratekit/detail/store/arrange.hpp>
#include <ratekit/detail/vocabulary/small_vector.hpp>

namespace ratekit::http::detail {

/// What one request owes its rules, as operations. An operation's `index` is that of its charge.
class Charges {
 public:
  struct Charge {
    Charge(std::size_t to, std::string&& by) noexcept : rule{to}, key{std::move(by)} {}

    std::size_t rule;
    std::string key;
  };

  /// The result is valid until the next call.
  Operation& add(std::size_t rule, const LimiterArg& limiter, std::string&& key, Count n) {
    const auto index = static_cast<int>(charges_.items().size());
    const KeyRef text = KeyRef::of(charges_.emplaceBack(rule, std::move(key)).key);
    return added_.emplaceBack(limiter.store.get(), text, limiter.policy ? &*limiter.policy : nullptr, Verb::Take, n,
                              index);
  }

  void bringPolicy(Operation& operation, const Policy& plan) {
    operation.store->validate(plan);
    operation.policy = &plans_.emplace_front(plan);
  }

  [[nodiscard]] bool isEmpty() const noexcept { return operations_.empty() && places.empty(); }

  /// Turns the takes into their undoing, for the caller to apply.
  void prepareUndo() noexcept {
    for (Operation& operation : operations_) operation.verb = Verb::Undo;
    mustUndo = true;
  }

  /// What a rule on work in flight asks for.
  struct WantedPlaces {
    std::size_t rule;
    std::string key;
    Count n;
  };

  std::vector<WantedPlaces> places;
  std::shared_ptr<OpenCharges> open;  // if a rule that settles applies, or permits are held
  bool mustUndo = false;

  /// To be called once, after the last `add`.
  std::span<Operation> arranged() {
    operations_ = added_.items();
    for (Operation& operation : operations_) operation.key = KeyRef::of(of(operation).key);
    return operations_.size() > 1 ? operations_ = arrange(operations_) : operations_;
  }

  [[nodiscard]] std::span<Operation> operations() const noexcept { return operations_; }
  [[nodiscard]] const Charge& of(const Operation& operation) noexcept {
    return charges_.items()[static_cast<std::size_t>(operation.index)];
  }

 private:
  SmallVector<Charge, 4> charges_;
  SmallVector<Operation, 4> added_;
  std::span<Operation> operations_;
  std::forward_list<Policy> plans_;
};

}  // namespace ratekit::http::detail
