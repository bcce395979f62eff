#pragma once

#include <atomic>
#include <concepts>
#include <memory>
#include <mutex>

#include <ratekit/detail/store/memory/key_table.hpp>

namespace ratekit::detail {

/// The tables of one keyed limiter: its own, and one for each other algorithm or period that calls have brought.
/// Thread-safe. A table lasts as long as the limiter, so that finding one takes no lock.
template <KeyLike K>
class KeyTables {
 public:
  KeyTables(const AnySettings& policy, KeyedOptions options) : first_{policy, {policy, options, hasher_}} {}

  [[nodiscard]] Hashed<K> hashed(KeyView<K> key) const { return {key, hasher_.hash<K>(key)}; }
  [[nodiscard]] KeyTable<K>& own() noexcept { return first_.table; }

  /// The table for a policy that does not share its usage with a key's own.
  KeyTable<K>& other(const AnySettings& policy) {
    Node* node = &first_;
    do {
      node = node->next.load(std::memory_order_acquire) != nullptr ? node->owned.get() : append(*node, policy);
    } while (!node->policy.sharesUsageWith(policy));
    return node->table;
  }

  void forEach(std::invocable<KeyTable<K>&> auto action) {
    for (Node* node = &first_; node != nullptr; node = node->next.load(std::memory_order_acquire)) action(node->table);
  }

  /// Spends the credit that calls on `used` have earned. The other tables get some too, since they may have no calls.
  void tidy(KeyTable<K>& used, Time now) noexcept {
    if (used.isSweepDue()) [[unlikely]] {
      sweepSome(used, now);
    }
  }

 private:
  struct Node {
    AnySettings policy;
    KeyTable<K> table;
    std::unique_ptr<Node> owned{};
    std::atomic<Node*> next{nullptr};  // `owned`, once it may be read
  };

  RATEKIT_DETAIL_NOINLINE void sweepSome(KeyTable<K>& used, Time now) noexcept {
    forEach([&](KeyTable<K>& table) {
      if (&table != &used) table.earn();
      table.sweepSome(now);
    });
  }

  Node* append(Node& last, const AnySettings& policy) {
    const std::lock_guard lock{appending_};
    if (!last.owned) last.owned.reset(new Node{policy, {policy, own().options(), hasher_}});
    last.next.store(last.owned.get(), std::memory_order_release);
    return last.owned.get();
  }

  Hasher hasher_;
  std::mutex appending_;
  Node first_;
};

}  // namespace ratekit::detail
