#pragma once

#include <concepts>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include <ratekit/detail/store/line.hpp>

namespace ratekit::detail {

/// A line for each key that someone waits on, where the keys themselves are kept elsewhere. Thread-safe.
template <std::derived_from<Line> L = Line>
class Lines {
 public:
  /// The line lasts while someone holds it, and must not outlast this.
  std::shared_ptr<L> open(const std::string& key) {
    const auto made = std::make_shared<NamedLine>(*this, key);
    const std::lock_guard lock{mutex_};
    std::weak_ptr<L>& entry = lines_[key];
    if (std::shared_ptr<L> found = entry.lock()) return found;
    entry = made;
    return made;
  }

  std::shared_ptr<L> find(const std::string& key) {
    const std::lock_guard lock{mutex_};
    const auto entry = lines_.find(key);
    return entry != lines_.end() ? entry->second.lock() : nullptr;
  }

  /// Those whose keys begin with `prefix`, but for that of `except`.
  std::vector<std::shared_ptr<L>> findOthers(const std::string& prefix, const std::string& except) {
    std::vector<std::shared_ptr<L>> found;  // outlasts the lock, which the end of a line takes
    const std::lock_guard lock{mutex_};
    for (auto entry = lines_.lower_bound(prefix); entry != lines_.end() && entry->first.starts_with(prefix); ++entry) {
      if (entry->first == except) continue;
      std::shared_ptr<L>& line = found.emplace_back();
      line = entry->second.lock();
      if (!line) found.pop_back();
    }
    return found;
  }

 private:
  struct NamedLine : L {
    NamedLine(Lines& lines, std::string name) : owner{lines}, key{std::move(name)} {}
    ~NamedLine() {
      const std::lock_guard lock{owner.mutex_};
      const auto entry = owner.lines_.find(key);
      if (entry != owner.lines_.end() && entry->second.expired()) owner.lines_.erase(entry);
    }

    Lines& owner;
    std::string key;
  };

  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<L>> lines_;
};

}  // namespace ratekit::detail
