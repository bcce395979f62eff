#pragma once

#include <concepts>
#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include <ratekit/detail/front/need_list.hpp>
#include <ratekit/detail/store/ledger.hpp>

namespace ratekit::detail {

/// The changes that one settlement makes, with all that they refer to.
struct Adjustments {
  std::deque<Need> needs;
  std::deque<Receipt> receipts;
  std::vector<std::shared_ptr<const void>> limiters;
  std::vector<Operation> operations;

  /// Whether every change was confirmed by its store.
  [[nodiscard]] bool isConfirmed() const noexcept {
    return std::all_of(operations.begin(), operations.end(),
                       [](const Operation& each) { return each.result.isConfirmed; });
  }

  bool apply() {
    applyAll(operations);
    return isConfirmed();
  }
};

/// Takes whose true costs are told later. It does not keep their limiters alive. Settling is thread-safe.
class Settlement {
 public:
  /// To be called before the operation is arranged and applied.
  void add(const Need& need, Operation& operation) {
    Entry& entry = entries_.emplace_back(Entry{NeedAccess::withoutOwner(need), NeedAccess::lifeOf(need), operation.n});
    operation.receipt = &entry.receipt;
  }

  /// To be called once the operations have been admitted.
  static void record(std::span<const Operation> operations) noexcept {
    for (const Operation& operation : operations) {
      if (operation.receipt == nullptr) continue;
      operation.receipt->booking = operation.booking;
      operation.receipt->isBookedInFallback = operation.isBookedInFallback;
    }
  }

  [[nodiscard]] std::size_t size() const noexcept { return entries_.size(); }

  std::shared_ptr<Adjustments> settle(std::size_t index, Count cost) {
    const std::lock_guard lock{mutex_};
    if (entries_[index].isSettled) fail("need ", static_cast<Count>(index), " is already settled; a need settles once");
    auto adjustments = std::make_shared<Adjustments>();
    adjust(*adjustments, entries_[index], cost);
    close(entries_[index]);
    return adjustments;
  }

  /// Settles at 0 those that are not settled yet, and of which `isChosen(index)` holds.
  std::shared_ptr<Adjustments> cancel(std::predicate<std::size_t> auto isChosen) {
    const std::lock_guard lock{mutex_};
    auto adjustments = std::make_shared<Adjustments>();
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      if (isChosen(i) && !entries_[i].isSettled) adjust(*adjustments, entries_[i], 0);
    }
    adjustments->operations.resize(arrange(adjustments->operations).size());
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      if (isChosen(i)) close(entries_[i]);
    }
    return adjustments;
  }

  std::shared_ptr<Adjustments> cancel() {
    return cancel([](std::size_t /*index*/) { return true; });
  }

 private:
  struct Entry {
    Need need;
    std::weak_ptr<const void> life;
    Count estimate;
    Receipt receipt{};
    bool isSettled = false;
  };

  static void adjust(Adjustments& adjustments, const Entry& entry, Count cost) {
    const Receipt& receipt = entry.receipt.sharedWith != nullptr ? *entry.receipt.sharedWith : entry.receipt;
    std::shared_ptr<const void> limiter = entry.life.lock();
    if (!limiter || cost == entry.estimate || (cost < entry.estimate && receipt.booking.n == 0)) return;
    adjustments.limiters.push_back(std::move(limiter));
    Operation operation =
        NeedAccess::operation(adjustments.needs.emplace_back(entry.need), static_cast<int>(adjustments.needs.size()));
    operation.verb = cost > entry.estimate ? Verb::Charge : Verb::Settle;
    operation.n = cost > entry.estimate ? cost - entry.estimate : entry.estimate - cost;
    // A charge brings the receipt too: unless the ledger sees it, other tickets get back too little.
    operation.receipt = &adjustments.receipts.emplace_back(receipt);
    if (operation.verb == Verb::Settle) {
      operation.booking = receipt.booking;
      operation.isBookedInFallback = receipt.isBookedInFallback;
    }
    adjustments.operations.push_back(operation);
  }

  static void close(Entry& entry) noexcept {
    entry.isSettled = true;
    if (entry.receipt.parts == 1) entry.receipt.ledger.reset();
  }

  std::mutex mutex_;
  std::deque<Entry> entries_;
};

}  // namespace ratekit::detail
