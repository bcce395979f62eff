#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <utility>

namespace ratekit::redis::detail {

/// Tells its owner that it is a child's copy, whose threads, sockets and grants are the parent's. It counts forks,
/// which is cheaper than to ask for the id of the process. The owner's lock guards it.
class ForkDetector {
 public:
  [[nodiscard]] bool hasForked() const noexcept { return *forks_ != seen_; }

  /// The same, but true only once after each fork.
  bool acknowledgeFork() noexcept { return std::exchange(seen_, *forks_) != *forks_; }

 private:
  static const std::atomic<std::uint64_t>& forkCount() noexcept {
    static std::atomic<std::uint64_t> count = (pthread_atfork(nullptr, nullptr, [] { ++count; }), 0U);
    return count;
  }

  const std::atomic<std::uint64_t>* forks_ = &forkCount();  // kept, since each shared library may have its own
  std::uint64_t seen_ = *forks_;
};

}  // namespace ratekit::redis::detail
