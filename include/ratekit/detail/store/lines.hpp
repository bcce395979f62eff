#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include <ratekit/detail/store/line.hpp>

namespace ratekit::detail {

/// A line for each key that someone waits on, where the keys themselves are kept elsewhere. Thread-safe.
class Lines {
 public:
  /// The line lasts while someone holds it, and must not outlast this.
  std::shared_ptr<Line> of(std::string_view key) {
    std::unique_lock lock{mutex_};
    const auto entry = lines_.try_emplace(std::string{key}).first;
    ++entry->second.holders;
    lock.unlock();
    return {&entry->second.line, [this, entry](Line* /*line*/) {
              const std::lock_guard releasing{mutex_};
              if (--entry->second.holders == 0) lines_.erase(entry);
            }};
  }

 private:
  struct Held {
    Line line;
    std::size_t holders = 0;
  };

  std::mutex mutex_;
  std::map<std::string, Held> lines_;
};

}  // namespace ratekit::detail
