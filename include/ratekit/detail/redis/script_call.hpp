#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ratekit/detail/clock/clock_access.hpp>
#include <ratekit/detail/redis/decode.hpp>
#include <ratekit/detail/redis/encode.hpp>
#include <ratekit/detail/redis/script.hpp>

namespace ratekit::redis::detail {

/// One call of the script: a command to send, and the reading of its reply. It does no I/O.
class ScriptCall {
 public:
  /// What an operation does in one Redis key. One that has two has that of the key's block first.
  struct Entry {
    Operation* operation;
    std::string key;
    ClockRef clock;
    bool isSupplied;              // the script goes by that clock, not by the server's
    const Policy* own = nullptr;  // if the entry is only for the key's block: the policy in whose key that lies
    bool isLast = true;           // of its operation, and so gives the result
    std::string record{};         // the key of the ticket record, if the call declares it
    Time sentAt = 0;
    Arguments arguments{};
  };

  /// It refers to `entries`. `block` is the `foundBlock` of an earlier call.
  ScriptCall(std::span<Entry> entries, std::string block)
      : entries_{entries}, block_{std::move(block)}, command_{limitScript(), keyCount(), encode()} {}

  [[nodiscard]] std::span<const Entry> entries() const noexcept { return entries_; }
  [[nodiscard]] ScriptCommand& command() noexcept { return command_; }

  /// Fills in the results, or none if this is not the script's reply.
  bool decode(const Reply& reply) {
    std::span<const Reply> items = reply.items;
    reports_.reserve(entries_.size());
    for (const Entry& entry : entries_) {
      const bool isShort = entries_.size() == 1 && items.size() == shortReportSize;
      const std::size_t size = isShort ? shortReportSize : reportSize(*entry.operation, !entry.record.empty());
      if (items.size() < size) return false;
      const Policy& policy = entry.own != nullptr ? *entry.own : *entry.operation->policy;
      auto report = readReport(items.first(size), PolicyAccess::settings(policy));
      if (!report) return false;
      reports_.push_back(std::move(*report));
      items = items.subspan(size);
    }
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      const Entry& entry = entries_[i];
      if (!entry.isLast) continue;
      const Time now = entry.operation->terms != nullptr ? entry.clock.now() : entry.sentAt;
      decodeResult(*entry.operation, reports_[i], entry.sentAt, now, entry.isSupplied);
    }
    return true;
  }

  /// The block that the first entry found, as an argument. Two servers' clocks differ, so there it is the time left.
  [[nodiscard]] std::string foundBlock() const {
    const Report& report = reports_.front();
    if (report.blockedUntil <= report.clock) return {};
    const Micros since = entries_.front().isSupplied ? 0 : floorMicros(report.clock);
    return std::to_string(report.blockedUntil == forever ? endless : floorMicros(report.blockedUntil) - since);
  }

 private:
  [[nodiscard]] std::size_t keyCount() const noexcept {
    std::size_t count = 0;
    for (const Entry& entry : entries_) count += entry.record.empty() ? 1U : 2U;
    return count;
  }

  std::vector<std::string_view> encode() {
    std::vector<std::string_view> words;
    words.reserve(4 + entries_.size() * (2 + std::tuple_size_v<Arguments>));
    for (const Entry& entry : entries_) words.emplace_back(entry.key);
    for (const Entry& entry : entries_) {
      if (!entry.record.empty()) words.emplace_back(entry.record);
    }
    for (Entry& entry : entries_) {
      entry.sentAt = entry.clock.now();
      entry.arguments = entry.own != nullptr
                            ? encodeBlockArguments(*entry.operation, *entry.own, entry.sentAt, entry.isSupplied)
                            : encodeArguments(*entry.operation, entry.sentAt, entry.isSupplied, !entry.record.empty());
      words.insert(words.end(), entry.arguments.begin(), entry.arguments.end());
    }
    words.emplace_back(block_);
    while (words.back().empty()) words.pop_back();
    return words;
  }

  std::span<Entry> entries_;
  std::string block_;
  ScriptCommand command_;
  std::vector<Report> reports_;
};

}  // namespace ratekit::redis::detail
