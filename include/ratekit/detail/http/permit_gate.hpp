#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include <ratekit/detail/permits/permit_verbs.hpp>
#include <ratekit/detail/store/store.hpp>

namespace ratekit::http::detail {

using namespace ratekit::detail;

template <class L>
concept PermitLimiter = requires(const L& limiter) {
  { limiter.tryAcquire(std::string_view{}, 1) } -> std::same_as<Permit>;
}
|| requires(const L& limiter) {
  { limiter.tryAcquire(1) } -> std::same_as<Permit>;
};

/// Any limit on work in flight, as a rule uses it.
class PermitGate {
 public:
  virtual ~PermitGate() = default;
  [[nodiscard]] virtual Permit tryAcquire(std::string_view key, Count n) const = 0;
  /// `tryAcquire` without blocking, as `Store::start` is for `apply`. The permit's release does not block either.
  [[nodiscard]] virtual std::unique_ptr<RemoteCall> start(std::string_view key, Count n, Permit& outcome,
                                                          Signal& /*signal*/) const {
    outcome = tryAcquire(key, n);
    return nullptr;
  }
  [[nodiscard]] virtual Count limit(std::string_view key) const = 0;
  [[nodiscard]] virtual Count inFlight(std::string_view key) const = 0;
};

/// It shares a limiter's state, so the limiter may be moved.
template <class Semaphore>
struct SemaphoreGate final : PermitGate {
  explicit SemaphoreGate(std::shared_ptr<Semaphore> shared) noexcept : semaphore{std::move(shared)} {}

  [[nodiscard]] Permit tryAcquire([[maybe_unused]] std::string_view key, Count n) const override {
    if constexpr (requires { semaphore->tryAcquire(key, n); }) {
      return semaphore->tryAcquire(key, n);
    } else {
      return semaphore->tryAcquire(n);
    }
  }
  [[nodiscard]] std::unique_ptr<RemoteCall> start(std::string_view key, Count n, Permit& outcome,
                                                  Signal& signal) const override {
    if constexpr (requires { Semaphore::isRemote; }) {
      return semaphore->start(key, n, semaphore->limit(), outcome, signal);
    } else {
      return PermitGate::start(key, n, outcome, signal);
    }
  }
  [[nodiscard]] Count limit([[maybe_unused]] std::string_view key) const override {
    if constexpr (requires { semaphore->limit(key); }) {
      return semaphore->limit(key);
    } else {
      return semaphore->limit();
    }
  }
  [[nodiscard]] Count inFlight([[maybe_unused]] std::string_view key) const override {
    if constexpr (requires { semaphore->inFlight(key); }) {
      return semaphore->inFlight(key);
    } else {
      return semaphore->inFlight();
    }
  }

  std::shared_ptr<Semaphore> semaphore;
};

template <class Semaphore>
std::shared_ptr<PermitGate> gateOf(std::shared_ptr<Semaphore> semaphore) {
  return std::make_shared<SemaphoreGate<Semaphore>>(std::move(semaphore));
}

}  // namespace ratekit::http::detail
