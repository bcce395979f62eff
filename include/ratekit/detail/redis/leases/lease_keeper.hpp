#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <ratekit/detail/redis/client/fork_safety.hpp>
#include <ratekit/detail/redis/leases/lease_client.hpp>
#include <ratekit/detail/redis/leases/run_overlapped.hpp>

namespace ratekit::redis::detail {

struct Lease {
  std::string key;
  std::string id;  // its member in Redis
  Count n;
  Deadline end;  // at the earliest, unless it is renewed
};

/// The leases of one process, and the thread that renews them. It also repeats the releases that Redis may have missed,
/// so that after an outage Redis again counts exactly what is held. Thread-safe.
class LeaseKeeper {
 public:
  explicit LeaseKeeper(LeaseClient& client) : client_{client} {}
  LeaseKeeper(const LeaseKeeper&) = delete;
  LeaseKeeper& operator=(const LeaseKeeper&) = delete;

  ~LeaseKeeper() {
    {
      const std::lock_guard lock{mutex_};
      isStopping_ = true;
    }
    stopped_.notify_one();
    thread_.join();
  }

  [[nodiscard]] Lease draft(std::string key, Count n) {
    return {std::move(key), holder_ + '-' + std::to_string(++drafts_) + ':' + std::to_string(n), n, endFromNow()};
  }

  /// Renews the lease from now on, unless this process would then hold more than `limit` on its key.
  bool keep(const Lease& lease, Count limit) {
    const std::lock_guard lock{mutex_};
    if (lease.n > limit) return false;
    Held& held = held_[lease.key];
    if (lease.n > limit - held.sum) return false;
    held.ends.emplace(lease.id, lease.end);
    held.sum += lease.n;
    return true;
  }

  void release(const Lease& lease, bool mayBlock) {
    {
      const std::lock_guard lock{mutex_};
      const auto held = held_.find(lease.key);
      held->second.ends.erase(lease.id);
      if ((held->second.sum -= lease.n) == 0) held_.erase(held);
    }
    if (!mayBlock) {
      client_.callAsync(lease.key, '-' + lease.id, 0, [unreleased = unreleased_, lease](const Reply& reply) {
        if (!LeaseClient::isAnswer(reply)) unreleased->add(lease.key, lease.id);
      });
    } else if (!client_.call(lease.key, std::vector{'-' + lease.id}).isAnswered) {
      releaseLater(lease.key, lease.id);
    }
  }

  void releaseLater(const std::string& key, const std::string& id) noexcept { unreleased_->add(key, id); }

  [[nodiscard]] Count heldOn(const std::string& key) const {
    const std::lock_guard lock{mutex_};
    const auto held = held_.find(key);
    return held != held_.end() ? held->second.sum : 0;
  }

 private:
  struct Held {
    std::map<std::string, Deadline> ends;  // by id
    Count sum = 0;
  };

  /// One script call. It has one key, so it is right wherever keys lie: in a cluster, or behind any proxy.
  struct Batch {
    std::string key;
    std::vector<std::string> changes;
  };

  static constexpr std::size_t maxBatchSize = 200;  // Redis serves nobody else while a script runs

  /// It is bounded, for a long outage. What does not fit expires by itself.
  struct Unreleased {
    void add(const std::string& key, const std::string& id) noexcept {
      const std::lock_guard lock{mutex};
      if (keysAndIds.size() < 1000) succeeds([&] { keysAndIds.emplace(key, id); });
    }

    std::mutex mutex;
    std::set<std::pair<std::string, std::string>> keysAndIds;
  };

  static std::string randomName() {
    std::random_device device;
    std::string name;
    for (int i = 0; i < 12; ++i) appendHex(name, static_cast<char>(device()));
    return name;
  }

  void run() {
    const std::chrono::nanoseconds interval{client_.options.lease.value / 3};
    std::unique_lock lock{mutex_};
    auto due = std::chrono::steady_clock::now() + interval;
    while (!stopped_.wait_until(lock, due, [this] { return isStopping_.load(); })) {
      due = std::chrono::steady_clock::now() + interval;
      lock.unlock();
      succeeds([&] { renewAll(interval); });
      lock.lock();
    }
  }

  /// Aims to take half of `interval`, which leaves most of a lease to spare.
  void renewAll(std::chrono::nanoseconds interval) {
    const std::vector<Batch> batches = takeBatches();
    runOverlapped(batches.size(), interval / 2, [&](std::size_t i) { return !isStopping_ && send(batches[i]); });
    if (const Count late = late_.exchange(0); late > 0) {
      const ForkGuard guard{ForkGuard::Kind::Call};
      client_.complain("leases were renewed too late (" + std::to_string(late) +
                       " of them), so others may have taken their places; choose a longer lease");
    }
  }

  std::vector<Batch> takeBatches() {
    std::vector<Batch> batches;
    const auto add = [&](const std::string& key, std::string change) {
      if (batches.empty() || batches.back().key != key || batches.back().changes.size() == maxBatchSize) {
        batches.push_back({key, {}});
      }
      batches.back().changes.push_back(std::move(change));
    };
    const std::scoped_lock lock{mutex_, unreleased_->mutex};
    for (const auto& [key, id] : std::exchange(unreleased_->keysAndIds, {})) add(key, '-' + id);
    for (const auto& [key, held] : held_) {
      for (const auto& lease : held.ends) add(key, '+' + lease.first);
    }
    return batches;
  }

  /// False unless Redis answered.
  bool send(Batch batch) {
    const ForkGuard guard{ForkGuard::Kind::Call};
    const std::string& key = batch.key;
    {
      const std::lock_guard lock{mutex_};
      std::erase_if(batch.changes, [&](const std::string& change) {
        return change.front() == '+' && endOf(key, change.substr(1)) == nullptr;
      });
    }
    if (batch.changes.empty()) return false;
    const Deadline newEnd = endFromNow();
    const bool isAnswered = client_.call(key, batch.changes).isAnswered;

    std::vector<std::string> releases;
    {
      const Deadline now = Deadline::clock::now();
      const std::lock_guard lock{mutex_};
      for (const std::string& change : batch.changes) {
        const std::string id = change.substr(1);
        if (Deadline* const end = endOf(key, id)) {
          if (isAnswered && std::exchange(*end, newEnd) < now) ++late_;
        } else if (change.front() == '+' || !isAnswered) {  // a renewal that crossed a release has put the lease back
          releases.push_back('-' + id);
        }
      }
    }
    if (!releases.empty() && !(isAnswered && client_.call(key, releases).isAnswered)) {
      for (const std::string& change : releases) releaseLater(key, change.substr(1));
    }
    return isAnswered;
  }

  /// The earliest at which a lease can end that is asked for now.
  [[nodiscard]] Deadline endFromNow() const {
    return Deadline::clock::now() + std::chrono::nanoseconds{client_.options.lease.value};
  }

  /// Null unless the lease is held. Under `mutex_`.
  Deadline* endOf(const std::string& key, const std::string& id) {
    const auto held = held_.find(key);
    if (held == held_.end()) return nullptr;
    const auto lease = held->second.ends.find(id);
    return lease != held->second.ends.end() ? &lease->second : nullptr;
  }

  LeaseClient& client_;
  std::string holder_ = randomName();
  std::atomic<std::uint64_t> drafts_{0};
  mutable std::mutex mutex_;
  std::condition_variable stopped_;
  std::atomic<bool> isStopping_{false};
  std::map<std::string, Held> held_;
  std::atomic<Count> late_{0};  // renewals of the present round
  std::shared_ptr<Unreleased> unreleased_ = std::make_shared<Unreleased>();
  std::thread thread_{[this] { run(); }};
};

}  // namespace ratekit::redis::detail
