#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <ratekit/clock/any_clock.hpp>
#include <ratekit/http/request.hpp>
#include <ratekit/need.hpp>
#include <ratekit/redis/options.hpp>

namespace ratekit::http::detail {

/// The limiter of a rule, whatever its clock and store.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Decision decide(std::string_view key, Count n) = 0;
  /// Nothing for a limiter outside this process.
  [[nodiscard]] virtual std::optional<Need> needOf(std::string_view key, Count n) = 0;
  [[nodiscard]] virtual bool isInMemory() const noexcept = 0;
  /// Whether a `StoreDown` answer comes from a fallback that counts.
  [[nodiscard]] virtual bool hasFallback() const noexcept = 0;
  [[nodiscard]] virtual Policy policy(std::string_view key) const = 0;
  [[nodiscard]] virtual Time now() const = 0;
  virtual void refund(std::string_view key, Count n, Time takenAt) = 0;
};

/// A `redis::Limiter`, named by its shape so that this layer needs no hiredis.
template <class L>
concept RemoteLimiter = requires(const L& limiter) {
  { limiter.onFailure() } -> std::same_as<redis::OnFailure>;
};

template <class L>
class BackendOn final : public Backend {
 public:
  explicit BackendOn(std::shared_ptr<L> limiter) noexcept : limiter_{std::move(limiter)} {}

  Decision decide(std::string_view key, Count n) override { return limiter_->decide(key, n); }
  [[nodiscard]] bool isInMemory() const noexcept override { return !RemoteLimiter<L>; }
  [[nodiscard]] Time now() const override { return toTime(limiter_->clock().now()); }

  [[nodiscard]] std::optional<Need> needOf([[maybe_unused]] std::string_view key, [[maybe_unused]] Count n) override {
    if constexpr (RemoteLimiter<L>) {
      return std::nullopt;
    } else {
      return need(*limiter_, key, n);
    }
  }

  [[nodiscard]] bool hasFallback() const noexcept override {
    if constexpr (RemoteLimiter<L>) {
      return limiter_->onFailure() == redis::OnFailure::Local;
    } else {
      return false;
    }
  }

  [[nodiscard]] Policy policy(std::string_view key) const override { return limiter_->policy(key); }

  void refund(std::string_view key, Count n, Time takenAt) override {
    using Point = decltype(limiter_->clock().now());
    limiter_->refund(key, n, Point{std::chrono::round<typename Point::duration>(std::chrono::nanoseconds{takenAt})});
  }

 private:
  std::shared_ptr<L> limiter_;
};

/// What a rule's `limiter` may be.
class LimiterArg {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  LimiterArg(const Policy& policy) : policy_{policy} {}

  template <class Clock>
  LimiterArg(KeyedLimiter<std::string, Clock>& limiter)
      : backend_{wrap(std::shared_ptr<KeyedLimiter<std::string, Clock>>{std::shared_ptr<void>{}, &limiter})} {}

  template <RemoteLimiter L>
  LimiterArg(L limiter) : backend_{wrap(std::make_shared<L>(std::move(limiter)))} {}
  // NOLINTEND(google-explicit-constructor)

  /// A bare policy gets a limiter of its own. Without a clock, aligned windows follow UTC, as they do in Redis.
  [[nodiscard]] std::shared_ptr<Backend> backend(const std::optional<AnyClock>& clock) const {
    if (backend_) return backend_;
    const auto algorithm = policy_.algorithm();
    const bool aligned = algorithm == AlgorithmKind::FixedWindow || algorithm == AlgorithmKind::SlidingCounter;
    const AnyClock fallback = aligned ? AnyClock{std::chrono::system_clock{}} : AnyClock{};
    return wrap(std::make_shared<KeyedLimiter<std::string, AnyClock>>(policy_, clock.value_or(fallback)));
  }

 private:
  template <class L>
  static std::shared_ptr<Backend> wrap(std::shared_ptr<L> limiter) {
    return std::make_shared<BackendOn<L>>(std::move(limiter));
  }

  Policy policy_ = Policy::unlimited();
  std::shared_ptr<Backend> backend_;
};

}  // namespace ratekit::http::detail
