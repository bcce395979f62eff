#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ratekit/detail/redis/script_call.hpp>

namespace ratekit::redis::detail {

/// The commands that apply a list of operations. It does no I/O: its driver sends `command` until `read` says to stop.
///
/// That is one script call, unless its keys cannot go together. Then a list is left to its transaction, which sends
/// each operation alone, and one operation goes in parts: the key's block first, and the limit without its ticket
/// record.
class ScriptSequence {
 public:
  using Entry = ScriptCall::Entry;

  enum class Status : std::uint8_t { SendNext, Applied, Failed, NotAsOne };

  /// With `goesInParts`, the entries are the two of one operation.
  ScriptSequence(std::vector<Entry> entries, bool goesInParts) : entries_{std::move(entries)} {
    prepare(0, goesInParts ? 1 : entries_.size());
  }

  [[nodiscard]] std::span<const Entry> entries() const noexcept { return entries_; }
  [[nodiscard]] ScriptCommand& command() noexcept { return deletion_ ? *deletion_ : call_->command(); }

  /// After `Failed`: whether the operations may have changed anything.
  [[nodiscard]] bool mayHaveRun() const noexcept { return mayHaveRun_; }

  Status read(const Reply& reply) {
    if (deletion_) {
      deletion_.reset();
      return reply.type == Reply::Type::Array ? repeatWithoutRecord() : Status::Failed;
    }
    const Entry& sent = call_->entries().back();
    // An error means that nothing was written. It may be that of one key, or the keys may lie on different nodes.
    if (reply.type == Reply::Type::Error) return afterError(reply);
    if (reply.mayHaveRun && (sent.isLast || !sent.operation->isRequest())) mayHaveRun_ = true;
    if (!call_->decode(reply)) return Status::Failed;
    if (sent.isLast) return Status::Applied;
    if (sent.operation->isRequest()) block_ = call_->foundBlock();
    return prepare(1, 1);
  }

 private:
  Status afterError(const Reply& error) {
    if (std::count_if(entries_.begin(), entries_.end(), [](const Entry& entry) { return entry.isLast; }) > 1) {
      return Status::NotAsOne;
    }
    if (call_->entries().size() > 1) return prepare(0, 1);

    // TRYAGAIN: the slot is migrating, and one of the two keys is on the other node, or does not exist.
    const Entry& sent = call_->entries().front();
    const bool isMigrating = error.isError("TRYAGAIN");
    if (sent.record.empty() || isSettlement(*sent.operation) || !(isMigrating || error.isError("NOPERM"))) {
      return Status::Failed;
    }
    if (!isMigrating || !sent.operation->mayLowerUsage()) return repeatWithoutRecord();
    // A record that missed this change would let its tickets give back what is no longer theirs.
    deletion_.emplace(deleteScript(), 1, std::vector<std::string_view>{sent.record});
    return Status::SendNext;
  }

  Status repeatWithoutRecord() {
    entries_.back().record.clear();
    return prepare(entries_.size() - 1, 1);
  }

  Status prepare(std::size_t first, std::size_t count) {
    call_.emplace(std::span{entries_}.subspan(first, count), block_);
    return Status::SendNext;
  }

  std::vector<Entry> entries_;
  std::string block_;
  std::optional<ScriptCall> call_;
  std::optional<ScriptCommand> deletion_;
  bool mayHaveRun_ = false;
};

}  // namespace ratekit::redis::detail
