#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ratekit/detail/clock/clock_access.hpp>
#include <ratekit/detail/store/redis/decode.hpp>
#include <ratekit/detail/store/redis/encode.hpp>
#include <ratekit/detail/store/redis/script.hpp>

namespace ratekit::redis::detail {

/// One call of the script: a command to send, and the reading of its reply. It does no I/O.
class ScriptCall {
 public:
  struct Entry {
    Operation* operation;
    std::string key;
    ClockRef clock;
    bool isSupplied;  // the script goes by that clock, not by the server's
    Time sentAt = clock.now();
    Arguments arguments = encodeArguments(*operation, sentAt, isSupplied);
  };

  explicit ScriptCall(std::vector<Entry> entries)
      : entries_{std::move(entries)}, command_{limitScript(), entries_.size(), wordsOf(entries_)} {}

  [[nodiscard]] std::span<const Entry> entries() const noexcept { return entries_; }
  [[nodiscard]] ScriptCommand& command() noexcept { return command_; }

  /// Fills in the results, or none if this is not the script's reply.
  bool decode(const Reply& reply) {
    std::span<const Reply> items = reply.items;
    std::vector<Report> reports;
    reports.reserve(entries_.size());
    for (const Entry& entry : entries_) {
      const bool isShort = entries_.size() == 1 && items.size() == shortReportSize;
      const std::size_t size = isShort ? shortReportSize : reportSize(*entry.operation);
      if (items.size() < size) return false;
      auto report = readReport(items.first(size), PolicyAccess::settings(*entry.operation->policy));
      if (!report) return false;
      reports.push_back(std::move(*report));
      items = items.subspan(size);
    }
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      const Entry& entry = entries_[i];
      const Time now = entry.operation->terms != nullptr ? entry.clock.now() : entry.sentAt;
      decodeResult(*entry.operation, reports[i], entry.sentAt, now, entry.isSupplied);
    }
    return true;
  }

 private:
  static std::vector<std::string_view> wordsOf(const std::vector<Entry>& entries) {
    std::vector<std::string_view> words;
    words.reserve(entries.size() * (1 + std::tuple_size_v<Arguments>));
    for (const Entry& entry : entries) words.emplace_back(entry.key);
    for (const Entry& entry : entries) words.insert(words.end(), entry.arguments.begin(), entry.arguments.end());
    while (words.back().empty()) words.pop_back();
    return words;
  }

  std::vector<Entry> entries_;
  ScriptCommand command_;
};

}  // namespace ratekit::redis::detail
