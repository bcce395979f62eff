#pragma once

#include <pthread.h>

#include <atomic>
#include <mutex>
#include <set>

namespace ratekit::redis::detail {

/// A mutex that `fork` waits for. A child then inherits it unlocked, and likewise any mutex that is taken under it.
/// Never hold two of them: `fork` takes them all, in any order.
class ForkSafeMutex {
 public:
  ForkSafeMutex() = default;
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;
  ~ForkSafeMutex() {
    if (!isListed_) return;
    const std::lock_guard listing{list().mutex};
    list().members.erase(&mutex_);
  }

  void lock() {
    if (!isListed_) {
      const std::lock_guard listing{list().mutex};
      list().members.insert(&mutex_);
      isListed_ = true;
    }
    mutex_.lock();
  }

  void unlock() { mutex_.unlock(); }

 private:
  struct List {
    List() { pthread_atfork(&lockAll, &unlockAll, &unlockAll); }

    std::mutex mutex;
    std::set<std::mutex*> members;
  };

  static List& list() {
    static List& all = *new List;  // never destroyed, since a client may be static too
    return all;
  }

  static void lockAll() {
    list().mutex.lock();
    for (std::mutex* member : list().members) member->lock();
  }

  static void unlockAll() {
    for (std::mutex* member : list().members) member->unlock();
    list().mutex.unlock();
  }

  std::mutex mutex_;
  std::atomic<bool> isListed_{false};
};

}  // namespace ratekit::redis::detail
