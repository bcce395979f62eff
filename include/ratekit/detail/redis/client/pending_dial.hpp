#pragma once

#include <chrono>
#include <cstddef>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include <ratekit/detail/redis/client/dialer.hpp>
#include <ratekit/detail/redis/client/poller.hpp>

namespace ratekit::redis::detail {

/// A dial on a thread of its own, which goes on when nobody waits for it any longer. Thread-safe.
class PendingDial {
 public:
  PendingDial(Dialer dialer, const Url& url, std::size_t firstEndpoint) : dialer_{std::move(dialer)} {
    std::packaged_task<Dialed()> task{[copy = dialer_, url, firstEndpoint] { return copy.dial(url, firstEndpoint); }};
    result_ = task.get_future().share();
    std::thread{[run = std::move(task), watcher = watcher_]() mutable {
      run();
      const std::lock_guard lock{watcher->mutex};
      if (watcher->poller) watcher->poller->wake();
    }}.detach();
  }

  [[nodiscard]] const Dialer& dialer() const noexcept { return dialer_; }
  [[nodiscard]] bool hasEnded() const { return result_.wait_for(std::chrono::seconds{0}) == std::future_status::ready; }
  [[nodiscard]] const Dialed& result() const { return result_.get(); }

  void awaitEnd(Deadline deadline) const { result_.wait_until(deadline); }

  /// At once, if it has ended.
  void wakeAtEnd(const std::shared_ptr<Poller>& poller) const {
    const std::lock_guard lock{watcher_->mutex};
    watcher_->poller = poller;
    if (hasEnded()) poller->wake();
  }

 private:
  struct Watcher {
    std::mutex mutex;
    std::shared_ptr<Poller> poller;  // a client has only one
  };

  Dialer dialer_;
  std::shared_future<Dialed> result_;
  std::shared_ptr<Watcher> watcher_ = std::make_shared<Watcher>();
};

}  // namespace ratekit::redis::detail
