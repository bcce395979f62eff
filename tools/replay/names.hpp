#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace replay {

/// Numbers distinct strings from 0. They stay where they are. The table is flat, since the cache misses of
/// `std::unordered_map` cost as much as parsing the line.
class Names {
 public:
  std::uint32_t idOf(std::string_view name) {
    if (2 * names_.size() >= slots_.size()) grow();
    const std::uint32_t hash = hashOf(name);
    Slot& slot = find(hash, name);
    if (slot.id == vacant) {
      slot = {hash, static_cast<std::uint32_t>(names_.size())};
      names_.emplace_back(name);
    }
    return slot.id;
  }

  void prefetch(std::string_view name) const { __builtin_prefetch(&slots_[hashOf(name) & (slots_.size() - 1)]); }

  [[nodiscard]] const std::string& operator[](std::size_t id) const { return names_[id]; }
  [[nodiscard]] std::size_t size() const { return names_.size(); }

 private:
  static constexpr std::uint32_t vacant = UINT32_MAX;

  struct Slot {
    std::uint32_t hash = 0;
    std::uint32_t id = vacant;
  };

  static std::uint32_t hashOf(std::string_view name) {
    return static_cast<std::uint32_t>(std::hash<std::string_view>{}(name));
  }

  /// The name's slot, or the vacant one where it belongs.
  Slot& find(std::uint32_t hash, std::string_view name) {
    for (std::size_t i = hash;; ++i) {
      Slot& slot = slots_[i & (slots_.size() - 1)];
      if (slot.id == vacant || (slot.hash == hash && names_[slot.id] == name)) return slot;
    }
  }

  void grow() {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.id != vacant) find(slot.hash, names_[slot.id]) = slot;
    }
  }

  std::deque<std::string> names_;
  std::vector<Slot> slots_ = std::vector<Slot>(16);  // a power of two, and at most half are taken
};

}  // namespace replay
