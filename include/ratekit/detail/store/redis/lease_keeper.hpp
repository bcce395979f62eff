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

#include <ratekit/detail/store/redis/lease_client.hpp>

namespace ratekit::redis::detail {

struct Lease {
  std::string key;
  std::string id;  // its member in Redis
  Count n;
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
    return {std::move(key), holder_ + '-' + std::to_string(++drafts_) + ':' + std::to_string(n), n};
  }

  /// Renews the lease from now on, unless this process would then hold more than `limit` on its key.
  bool keep(const Lease& lease, Count limit) {
    const std::lock_guard lock{mutex_};
    if (lease.n > limit) return false;
    Held& held = held_[lease.key];
    if (lease.n > limit - held.sum) return false;
    held.ids.insert(lease.id);
    held.sum += lease.n;
    return true;
  }

  void release(const Lease& lease, bool mayBlock) {
    {
      const std::lock_guard lock{mutex_};
      const auto held = held_.find(lease.key);
      held->second.ids.erase(lease.id);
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
    std::set<std::string> ids;
    Count sum = 0;
  };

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
      succeeds([this] { renew(); });
      lock.lock();
    }
  }

  void renew() {
    std::map<std::string, std::vector<std::string>> changes;
    {
      const std::scoped_lock lock{mutex_, unreleased_->mutex};
      for (const auto& [key, id] : std::exchange(unreleased_->keysAndIds, {})) changes[key].push_back('-' + id);
      for (const auto& [key, held] : held_) {
        for (const std::string& id : held.ids) changes[key].push_back('+' + id);
      }
    }
    for (const auto& [key, list] : changes) {
      if (isStopping_) return;
      const bool isAnswered = client_.call(key, list).isAnswered;
      // A renewal that crossed a release has put the lease back.
      std::vector<std::string> releases;
      for (const std::string& change : list) {
        const std::string id = change.substr(1);
        if (change.front() == '+' ? !holds(key, id) : !isAnswered) releases.push_back('-' + id);
      }
      if (releases.empty() || (isAnswered && client_.call(key, releases).isAnswered)) continue;
      for (const std::string& change : releases) releaseLater(key, change.substr(1));
    }
  }

  [[nodiscard]] bool holds(const std::string& key, const std::string& id) const {
    const std::lock_guard lock{mutex_};
    const auto held = held_.find(key);
    return held != held_.end() && held->second.ids.contains(id);
  }

  LeaseClient& client_;
  std::string holder_ = randomName();
  std::atomic<std::uint64_t> drafts_{0};
  mutable std::mutex mutex_;
  std::condition_variable stopped_;
  std::atomic<bool> isStopping_{false};
  std::map<std::string, Held> held_;
  std::shared_ptr<Unreleased> unreleased_ = std::make_shared<Unreleased>();
  std::thread thread_{[this] { run(); }};
};

}  // namespace ratekit::redis::detail
