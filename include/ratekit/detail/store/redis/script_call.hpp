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
      : entries_{std::move(entries)}, keyCount_{std::to_string(entries_.size())} {
    command_.reserve(3 + entries_.size() * (1 + Arguments{}.size()));
    command_.insert(command_.end(), {"EVALSHA", Script::get().sha, keyCount_});
    for (const Entry& entry : entries_) command_.emplace_back(entry.key);
    for (const Entry& entry : entries_) command_.insert(command_.end(), entry.arguments.begin(), entry.arguments.end());
    while (command_.back().empty()) command_.pop_back();
  }
  ScriptCall(const ScriptCall&) = delete;
  ScriptCall& operator=(const ScriptCall&) = delete;
  ~ScriptCall() = default;

  [[nodiscard]] std::span<const Entry> entries() const noexcept { return entries_; }
  [[nodiscard]] std::string_view routingKey() const noexcept { return entries_.front().key; }
  [[nodiscard]] std::span<const std::string_view> command() const noexcept { return command_; }

  /// Whether to send `command()` once more: the server has lost the script, in a restart, a flush or a failover.
  bool needsSource(const Reply& reply) {
    if (!reply.isError("NOSCRIPT") || command_[0] == "EVAL") return false;
    command_[0] = "EVAL";
    command_[1] = Script::get().source;
    return true;
  }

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
  std::vector<Entry> entries_;
  std::string keyCount_;
  std::vector<std::string_view> command_;
};

}  // namespace ratekit::redis::detail
