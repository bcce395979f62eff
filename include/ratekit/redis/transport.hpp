#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ratekit/detail/redis/unnamed_limiters.hpp>
#include <ratekit/version.hpp>

namespace ratekit::redis {

namespace detail {
struct TransportAccess;
}  // namespace detail

using Deadline = std::chrono::steady_clock::time_point;

struct Reply {
  enum class Type : std::uint8_t {
    Nil,
    Integer,
    Text,
    Array,
    Error,    ///< the server refused; `text` is its message, such as "NOSCRIPT ..."
    Failure,  ///< no answer came; `text` says why
  };

  Type type = Type::Nil;
  std::int64_t integer = 0;
  std::string text{};
  std::vector<Reply> items{};
  bool mayHaveRun = true;  ///< of a `Failure`: false if the command is known not to have been sent

  /// No answer came, and the command may have run.
  static Reply failure(std::string cause) { return {.type = Type::Failure, .text = std::move(cause)}; }
  /// The command was not sent.
  static Reply unsent(std::string cause) {
    return {.type = Type::Failure, .text = std::move(cause), .mayHaveRun = false};
  }

  /// Whether this is the error whose first word is `code`.
  [[nodiscard]] bool isError(std::string_view code) const noexcept {
    return type == Type::Error && std::string_view{text}.substr(0, text.find(' ')) == code;
  }
};

/// How commands reach Redis. `Client` is one; write your own to bring another client library.
class Transport {
 public:
  virtual ~Transport() = default;

  /// Sends `command` to the server that holds `key`, and returns by `deadline`. It is called from many threads at once.
  /// A command that may have reached the server must never be sent again: it would be charged twice.
  virtual Reply execute(std::string_view key, std::span<const std::string_view> command, Deadline deadline) = 0;

  /// As `execute`, but gives the reply to `done`: exactly once, by `deadline`, on any thread or inside this call, and
  /// with no lock held. `done` may call this again, and must not throw. `key` and `command` last only for this call.
  /// It blocks unless it is overridden.
  virtual void executeAsync(std::string_view key, std::span<const std::string_view> command, Deadline deadline,
                            // NOLINTNEXTLINE(performance-unnecessary-value-param): an override keeps it
                            std::function<void(Reply)> done) {
    done(execute(key, command, deadline));
  }

  /// True if it stops waiting on a failing server by itself. Otherwise each limiter does that for it.
  [[nodiscard]] virtual bool failsFast() const noexcept { return false; }

  /// Keys of one partition may go in one command, so that their limits are decided atomically. A key that has none
  /// goes alone.
  [[nodiscard]] virtual std::optional<std::size_t> partitionOf(std::string_view /*key*/) const { return std::nullopt; }

 private:
  friend detail::TransportAccess;

  detail::UnnamedLimiters unnamed_;
  std::shared_ptr<const char> life_ = std::make_shared<char>();
};

namespace detail {
struct TransportAccess {
  static UnnamedLimiters& unnamed(Transport& transport) noexcept { return transport.unnamed_; }
  static std::weak_ptr<const void> life(const Transport& transport) noexcept { return transport.life_; }
};
}  // namespace detail

}  // namespace ratekit::redis
