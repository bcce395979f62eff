#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ratekit/detail/vocabulary/sha1.hpp>
#include <ratekit/redis/transport.hpp>

namespace ratekit::redis::detail {

struct Script {
  std::string source;
  std::string sha = ratekit::detail::sha1(source);
};

/// The command that runs a script: by its hash, or with its source. It refers to the script, keys and arguments.
class ScriptCommand {
 public:
  ScriptCommand(const Script& script, std::size_t keyCount, std::vector<std::string_view> keysAndArguments)
      : script_{script}, keyCount_{std::to_string(keyCount)}, words_{std::move(keysAndArguments)} {
    words_.insert(words_.begin(), {"EVALSHA", script.sha, keyCount_});
  }
  ScriptCommand(const ScriptCommand&) = delete;
  ScriptCommand& operator=(const ScriptCommand&) = delete;

  [[nodiscard]] std::string_view routingKey() const noexcept { return words_[3]; }
  [[nodiscard]] std::span<const std::string_view> words() const noexcept { return words_; }

  void useSource() noexcept {
    words_[0] = "EVAL";
    words_[1] = script_.source;
  }

  /// Whether to send this once more, now with the source: the server has lost the script, in a restart, a flush or a
  /// failover.
  bool needsSource(const Reply& reply) noexcept {
    if (!reply.isError("NOSCRIPT") || words_[0] == "EVAL") return false;
    useSource();
    return true;
  }

 private:
  const Script& script_;
  std::string keyCount_;
  std::vector<std::string_view> words_;
};

}  // namespace ratekit::redis::detail
