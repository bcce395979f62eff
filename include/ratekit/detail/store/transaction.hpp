#pragma once

#include <concepts>
#include <cstddef>
#include <span>
#include <utility>

#include <ratekit/detail/store/store.hpp>

namespace ratekit::detail {

/// Applies a list of operations in any stores, all or nothing, in steps that never block. The list is one operation,
/// or has been through `arrange`.
///
/// What lies in memory, or in one part of one server, is one atomic batch. Batches go in turn, memory first. After a
/// refusal the rest are only asked for their waits, and what was taken is given back.
class Transaction {
 public:
  /// The most operations that go to a server in one call, during which it serves nobody else.
  static constexpr std::size_t largestCall = 64;

  explicit Transaction(std::span<Operation> operations) : Transaction{operations, nullptr} {
    for (Operation& operation : operations_) {
      operation.store->answerEarly(operation);
      if (operation.isPending() || !operation.isRefused()) continue;
      refusal_ = &operation;
      lookup_ = Verb::PeekCached;  // a refusal without a round trip is not followed by one
    }
  }

  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;

  /// One that an exception cut short gives back what it took in memory.
  ~Transaction() {
    for (Operation& operation : isOver_ ? std::span<Operation>{} : operations_) {
      if (operation.isInMemory() && startUndo(operation)) operation.store->apply({&operation, 1});
    }
    for (Operation& operation : operations_) delete std::exchange(operation.notes.attachment, nullptr);
  }

  /// The batch that the caller must give to its first operation's store, or nothing at the end.
  /// `mayAsk(refused)` says whether a refusal in memory is worth round trips that only find out the other waits.
  std::span<Operation> next(std::predicate<const Operation&> auto mayAsk) {
    for (const Operation& operation : operations_) {
      Operation* earlier =
          operation.notes.attachment != nullptr && batch_.empty() ? operation.notes.attachment->next() : nullptr;
      if (earlier != nullptr) return {earlier, 1};
    }
    review();
    if (refusal_ != nullptr && lookup_ == Verb::Take && operations_.size() > done_ &&
        !operations_.back().isInMemory()) {
      lookup_ = !refusal_->isInMemory() || mayAsk(*refusal_) ? Verb::Peek : Verb::PeekCached;
    }
    if (!findBatch() && refusal_ != nullptr && !isUndoing_) {
      isUndoing_ = true;
      for (Operation& operation : operations_) startUndo(operation);
      done_ = 0;
      findBatch();
    }
    isOver_ = batch_.empty();
    return batch_;
  }

 private:
  // Once this has run, an exception in the public constructor runs the destructor.
  Transaction(std::span<Operation> operations, std::nullptr_t) noexcept : operations_{operations} {
    for (Operation& operation : operations_) operation.result = {};
  }

  void review() {
    if (batch_.empty()) return;
    if (batch_.front().isPending()) {
      goesSingly_ = true;
      return;
    }
    for (Operation& operation : batch_) {
      if (!operation.notes.isInBatch) continue;
      operation.store->amend(operation);
      if (operation.isRefused() && refusal_ == nullptr) refusal_ = &operation;
    }
    done_ += batch_.size();
  }

  bool findBatch() {
    for (Operation& operation : refusal_ != nullptr ? operations_.subspan(done_) : std::span<Operation>{}) {
      if (!operation.isPending() || operation.verb != Verb::Take) continue;
      operation.verb = lookup_;
      operation.store->answerEarly(operation);
    }
    while (done_ < operations_.size() && !operations_[done_].isPending()) ++done_;
    std::size_t end = least(done_ + 1, operations_.size());
    while (end < operations_.size() && goTogether(operations_[done_].location, operations_[end].location) &&
           (operations_[end].isInMemory() || end - done_ < largestCall)) {
      ++end;
    }
    batch_ = operations_.subspan(done_, end - done_);
    for (Operation& operation : batch_) operation.notes.isInBatch = operation.isPending();
    return !batch_.empty();
  }

  [[nodiscard]] bool goTogether(const Location& a, const Location& b) const noexcept {
    return a.site == b.site && (a.site == nullptr || (a.part == b.part && a.part != Location::alone && !goesSingly_));
  }

  static bool startUndo(Operation& operation) {
    if (operation.verb != Verb::Take || operation.result.amount == 0 || operation.booking.n == 0) return false;
    operation.verb = Verb::Undo;
    operation.result.isApplied = false;
    operation.store->answerEarly(operation);
    return true;
  }

  std::span<Operation> operations_;
  std::span<Operation> batch_;
  std::size_t done_ = 0;
  const Operation* refusal_ = nullptr;
  Verb lookup_ = Verb::Take;  // what the remaining takes become after a refusal
  bool goesSingly_ = false;
  bool isUndoing_ = false;
  bool isOver_ = false;
};

}  // namespace ratekit::detail
