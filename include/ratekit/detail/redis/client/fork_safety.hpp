#pragma once

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <set>
#include <thread>

#include <ratekit/detail/redis/client/fork_detector.hpp>

// The child of a `fork` has only the thread that forked, so a lock that another held stays locked for ever. With these,
// `fork` waits until the library's own threads hold none.

namespace ratekit::redis::detail {

/// All that `fork` waits for.
class ForkHandlers {
 public:
  static ForkHandlers& get() {
    static ForkHandlers& only = *new ForkHandlers;  // never destroyed, since a client may be static too
    return only;
  }

 private:
  friend class ForkSafeMutex;
  friend class ForkGuard;

  ForkHandlers() {
    // The first detector registers a handler too. Under a `ForkSafeMutex` that would deadlock with a fork.
    [[maybe_unused]] const ForkDetector first;
    pthread_atfork(&prepare, &resume, &resumeInChild);
  }

  static void prepare() {
    ForkHandlers& all = get();
    all.turnstile_.lock();
    // Not for ever: a guarded thread may itself be waiting for the one that forks.
    const auto end = std::chrono::steady_clock::now() + std::chrono::seconds{1};
    all.mutex_.lock();
    while (all.guards_ > ownGuards() && std::chrono::steady_clock::now() < end) {
      all.mutex_.unlock();
      std::this_thread::sleep_for(std::chrono::microseconds{100});
      all.mutex_.lock();
    }
    for (std::mutex* member : all.members_) member->lock();
  }

  static void resume() {
    ForkHandlers& all = get();
    for (std::mutex* member : all.members_) member->unlock();
    all.mutex_.unlock();
    all.turnstile_.unlock();
  }

  static void resumeInChild() {
    get().guards_ = ownGuards();
    resume();
  }

  static int& ownGuards() noexcept {
    thread_local int count = 0;
    return count;
  }

  std::mutex turnstile_;  // held from the start of a fork's wait
  std::mutex mutex_;      // and this from its end
  std::set<std::mutex*> members_;
  std::atomic<int> guards_{0};
};

/// A mutex that `fork` waits for. A child then inherits it unlocked, and likewise any mutex that is taken under it.
/// Never hold two of them: `fork` takes them all, in any order.
class ForkSafeMutex {
 public:
  ForkSafeMutex() = default;
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;
  ~ForkSafeMutex() {
    if (!isListed_) return;
    const std::lock_guard listing{ForkHandlers::get().mutex_};
    ForkHandlers::get().members_.erase(&mutex_);
  }

  void lock() {
    if (!isListed_) {
      const std::lock_guard listing{ForkHandlers::get().mutex_};
      ForkHandlers::get().members_.insert(&mutex_);
      isListed_ = true;
    }
    mutex_.lock();
  }

  void unlock() { mutex_.unlock(); }

 private:
  std::mutex mutex_;
  std::atomic<bool> isListed_{false};
};

/// `fork` waits up to a second for its end. It is for code whose locks are not ours to name: that of a transport, the
/// resolver, OpenSSL or a hook. Many threads may have one. Never make one under a `ForkSafeMutex`.
class ForkGuard {
 public:
  enum class Kind : std::uint8_t {
    Call,  // does not begin while a fork waits, since calls may overlap without end
    Dial,  // does, since a call may be waiting for it
  };

  explicit ForkGuard(Kind kind) {
    ForkHandlers& all = ForkHandlers::get();
    const std::lock_guard lock{kind == Kind::Call ? all.turnstile_ : all.mutex_};
    ++all.guards_;
    ++ForkHandlers::ownGuards();
  }
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard() {
    --ForkHandlers::ownGuards();
    --ForkHandlers::get().guards_;
  }
};

/// Runs one step of a dial under a guard. A whole dial is not guarded, since it may wait long for a server that is
/// down.
auto guardedFromFork(auto step) {
  const ForkGuard guard{ForkGuard::Kind::Dial};
  return step();
}

}  // namespace ratekit::redis::detail
