#pragma once

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include <ratekit/detail/store/ledger.hpp>
#include <ratekit/detail/store/store.hpp>
#include <ratekit/detail/vocabulary/on_exit.hpp>
#include <ratekit/policy.hpp>

namespace ratekit::detail {

/// How often this process or its ancestors have forked into it. Cheaper to read than its id.
inline std::uint64_t forkCount() {
  static std::atomic<std::uint64_t> count = (pthread_atfork(nullptr, nullptr, [] { ++count; }), 0U);
  return count.load(std::memory_order_relaxed);
}

/// Takes from a store in batches, and hands them out in this process. It admits nothing that the store has not granted.
/// A batch is a ticket: what is left of it goes back by settlement. Keys are texts, and every operation has a policy.
class Prepayment final : public StoreWrapper {
 public:
  Prepayment(Store& inner, Count largestBatch, Nanos lifetime)
      : StoreWrapper{inner}, clock_{inner.clockOf({})}, largestBatch_{largestBatch}, lifetime_{lifetime} {}
  Prepayment(const Prepayment&) = delete;
  Prepayment& operator=(const Prepayment&) = delete;

  ~Prepayment() {
    dropIfInherited();
    for (auto& [key, account] : accounts_) {
      succeeds([&, &name = key, &batch = account.batch] {
        Errands errands{*this};
        errands.giveBack(name, batch);
        if (Operation* errand = errands.next()) inner().apply({errand, 1});
      });
    }
  }

  void answerEarly(Operation& operation) override {
    if (operation.key.text().size() <= maxKeyBytes) {
      const Time now = clock_.now();
      const std::lock_guard lock{mutex_};
      dropIfInherited();
      serve(operation, now);
    }
    if (operation.isPending()) inner().answerEarly(operation);
  }

  void amend(Operation& operation) override {
    inner().amend(operation);
    const std::lock_guard lock{mutex_};
    const auto entry = accounts_.find(operation.key.text());
    if (entry == accounts_.end()) return;
    Batch& batch = entry->second.batch;
    if (operation.upTo && operation.onlyLooks() && batch.isUsable(operation, clock_.now())) {
      operation.result.amount = least(operation.result.amount + batch.left, operation.n);
    }
    if (std::exchange(operation.extra, 0) == 0) return;
    const Receipt& receipt = *std::exchange(operation.receipt, nullptr);
    if (operation.verb == Verb::Take && operation.booking.n > 0) keepBatch(batch, operation, receipt);
  }

 private:
  struct Batch {
    Count left = 0;
    Time at = longAgo;  // when it was asked for
    Time end = longAgo;
    Policy policy = Policy::unlimited();
    Decision decision{};  // on the take that brought it, as if the rest were not taken
    Count spent = 0;      // since that take
    Receipt receipt{};

    [[nodiscard]] bool isUsable(const Operation& operation, Time now) const noexcept {
      return now >= at && now < end &&
             PolicyAccess::settings(policy).kind == PolicyAccess::settings(*operation.policy).kind &&
             PolicyAccess::settings(policy).numbers == PolicyAccess::settings(*operation.policy).numbers;
    }
  };

  struct Account {
    Batch batch;
    Time since = longAgo;  // the start of the span in which `demand` is counted
    Count demand = 0;
    Count earlierDemand = 0;  // in the span before
    bool isRefilling = false;
  };

  /// What one operation brings along: batches to give back first, and the receipt of the batch that it asks for.
  struct Errands final : Attachment {
    struct Return {
      std::string key;
      Batch batch;
      Operation operation{};
    };

    explicit Errands(Prepayment& of) noexcept : owner{of} {}
    ~Errands() override {
      if (refilled == nullptr) return;
      refill->extra = 0;
      refill->receipt = nullptr;
      const std::lock_guard lock{owner.mutex_};
      refilled->isRefilling = false;
    }

    void giveBack(const std::string& key, Batch& batch) {
      if (batch.left > 0) {
        Return& back = returns.emplace_back(Return{key, batch});
        back.operation = {&owner.inner(), KeyRef::of(back.key), &back.batch.policy, Verb::Settle, batch.left};
        back.operation.receipt = &back.batch.receipt;
        back.operation.booking = batch.receipt.booking;
      }
      batch = {};
    }

    Operation* next() noexcept override {
      for (Return& back : returns) {
        if (back.operation.isPending()) return &back.operation;
      }
      return nullptr;
    }

    Prepayment& owner;
    std::list<Return> returns;
    Account* refilled = nullptr;
    Operation* refill = nullptr;
    Time askedAt = 0;
    Receipt receipt;
  };

  /// The lock is held.
  void serve(Operation& operation, Time now) {
    auto entry = accounts_.find(operation.key.text());
    if (operation.usesBooking() && std::exchange(operation.isPrepaid, false)) {
      // A batch that has been replaced meanwhile cannot take it back.
      if (entry != accounts_.end() && entry->second.batch.at == operation.booking.time)
        entry->second.batch.left += operation.n;
      operation.booking = {};
      operation.result.isApplied = true;
      return;
    }
    // A leaky bucket's places are for certain times, and so cannot be kept for later.
    const bool isPlain = operation.isRequest() && !operation.upTo && operation.terms == nullptr &&
                         operation.receipt == nullptr && operation.n > 0 && operation.policy->capacity() != unlimited &&
                         operation.policy->algorithm() != AlgorithmKind::LeakyBucket;
    const bool isPlainTake = isPlain && operation.verb == Verb::Take;
    if (entry == accounts_.end() && isPlainTake) entry = accounts_.try_emplace(std::string{operation.key.text()}).first;
    if (entry == accounts_.end()) return;

    Account& account = entry->second;
    if (isPlainTake) countDemand(account, operation.n, now);
    if (isPlain && account.batch.isUsable(operation, now) && account.batch.left >= operation.n) {
      return answerFrom(account.batch, operation, now);
    }
    if (operation.onlyLooks() || operation.notes.attachment != nullptr) return;

    // Whatever else changes the key does so on its true usage.
    auto* made = new Errands{*this};
    operation.notes.attachment = made;
    made->giveBack(entry->first, account.batch);
    sweep(*made, account, now);
    const Count wanted = least(most(account.demand, account.earlierDemand), largestBatch_) - operation.n;
    if (isPlainTake && wanted > 0 && !account.isRefilling) {
      account.isRefilling = true;
      made->askedAt = now;
      made->refilled = &account;
      made->refill = &operation;
      operation.extra = wanted;
      operation.receipt = &made->receipt;
    }
  }

  /// A batch is as large as the recent demand, so it shrinks when traffic does, and a key that is used once takes no
  /// more.
  void countDemand(Account& account, Count n, Time now) const noexcept {
    if (const Nanos age = until(account.since, now); age >= lifetime_ || now < account.since) {
      account.earlierDemand = age / 2 < lifetime_ ? account.demand : 0;
      account.demand = 0;
      account.since = now;
    }
    account.demand = least(account.demand + least(n, maxCount), maxCount);
  }

  static void answerFrom(Batch& batch, Operation& operation, Time now) noexcept {
    Decision& decision = operation.result.decision = batch.decision;
    decision.remaining = most(decision.remaining - batch.spent - operation.n, 0);
    if (decision.resetAfter != never)
      decision.resetAfter -= std::chrono::nanoseconds{least(now - batch.at, decision.resetAfter.count())};
    operation.result.untilMore = decision.resetAfter.count();
    operation.result.amount = operation.n;
    operation.result.isApplied = true;
    if (operation.verb != Verb::Take) return;
    batch.left -= operation.n;
    batch.spent += operation.n;
    markPrepaid(operation, batch);
  }

  static void markPrepaid(Operation& operation, const Batch& batch) noexcept {
    operation.booking = {operation.n, {}, batch.at};
    operation.isPrepaid = true;
  }

  void keepBatch(Batch& batch, Operation& operation, const Receipt& receipt) const noexcept {
    const Decision& decision = operation.result.decision;
    const Policy& policy = *operation.policy;
    Nanos lasts = lifetime_;
    if (!PolicyAccess::settings(policy).isBucket()) {
      // A sliding counter comes to rest a whole window after its own has ended.
      const bool lingers = policy.algorithm() == AlgorithmKind::SlidingCounter;
      lasts = least(lasts, decision.resetAfter.count() - (lingers ? policy.rate().period().count() : 0));
    }
    const Time at = static_cast<const Errands*>(operation.notes.attachment)->askedAt;
    batch = {operation.booking.n - operation.n, at, after(at, lasts), policy, decision, 0, receipt};
    batch.receipt.booking = operation.booking;
    markPrepaid(operation, batch);
  }

  /// Looks at a few other keys, so that what idle ones hold goes back and their accounts are forgotten.
  void sweep(Errands& errands, const Account& current, Time now) {
    auto entry = accounts_.upper_bound(hand_);
    for (int visits = 0; visits < 4 && errands.returns.size() < 2; ++visits) {
      if (entry == accounts_.end()) entry = accounts_.begin();
      hand_ = entry->first;
      Account& account = entry->second;
      const bool isIdle = &account != &current && !account.isRefilling && now >= account.batch.end;
      if (isIdle) errands.giveBack(entry->first, account.batch);
      entry = isIdle && until(account.since, now) / 2 >= lifetime_ ? accounts_.erase(entry) : std::next(entry);
    }
  }

  /// After a fork, the batches are the parent's.
  void dropIfInherited() noexcept {
    if (std::exchange(forks_, forkCount()) == forkCount()) return;
    for (auto& entry : accounts_) entry.second = {};
  }

  ClockRef clock_;
  Count largestBatch_;
  Nanos lifetime_;
  std::mutex mutex_;
  std::map<std::string, Account, std::less<>> accounts_;
  std::string hand_;  // the key that was swept last
  std::uint64_t forks_ = forkCount();
};

}  // namespace ratekit::detail
