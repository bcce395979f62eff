#pragma once

#include <csignal>
#include <initializer_list>

namespace support {

/// Signals that one thread waits for. Make it before any other thread starts, so that none of those gets them.
class Signals {
 public:
  Signals(std::initializer_list<int> numbers) {
    sigemptyset(&set_);
    for (const int number : numbers) sigaddset(&set_, number);
    pthread_sigmask(SIG_BLOCK, &set_, nullptr);
  }

  /// Blocks until one comes.
  [[nodiscard]] int next() const {
    int received = 0;
    sigwait(&set_, &received);
    return received;
  }

 private:
  sigset_t set_{};
};

}  // namespace support
