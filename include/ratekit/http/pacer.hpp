#pragma once

// The client's side of a rate limit. It needs only the standard library.

#include <chrono>
#include <concepts>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include <ratekit/detail/pacer/pacer_store.hpp>
#include <ratekit/detail/wait/block_on.hpp>
#include <ratekit/http/request.hpp>
#include <ratekit/policy.hpp>

namespace ratekit::http {

/// An estimate of a call's tokens, for a server that limits input and output separately.
struct Tokens {
  std::int64_t input = 0;
  std::int64_t output = 0;
};

namespace detail {
struct PacerAccess;

/// The cost of a call as a parameter: `Tokens`, or one number that counts against every limit on tokens.
struct TokensArg {
  template <std::integral Integer>
  constexpr TokensArg(Integer tokens) noexcept  // NOLINT(google-explicit-constructor)
      : cost{1, bounded(tokens), bounded(tokens), bounded(tokens)} {}
  constexpr TokensArg(Tokens tokens) noexcept  // NOLINT(google-explicit-constructor)
      : cost{1, most(bounded(tokens.input), 0) + most(bounded(tokens.output), 0), bounded(tokens.input),
             bounded(tokens.output)} {}

  /// No call counts for more, so that the running totals cannot overflow.
  static constexpr Count bounded(CountArg tokens) noexcept { return least(tokens.value, 1'000'000'000); }

  Cost cost;
};
}  // namespace detail

struct PacerOptions {
  /// The longest that a header can hold calls back. One call then goes, to ask again.
  std::chrono::nanoseconds maxWait = std::chrono::hours{1};
  /// A limit on calls that you already know. Calls keep to it, and to what the server says.
  Policy policy = Policy::unlimited();
};

/// Keeps calls to someone else's API within the limits that its answers state, or that its refusals show. Use one for
/// each quota. Callers start in the order they came. Thread-safe and move-only.
class Pacer {
 public:
  /// One call in flight. Destroyed unfinished, it frees its place. Move-only; it may outlive its pacer.
  class [[nodiscard]] Call {
   public:
    Call() = default;
    Call(Call&& other) noexcept : store_{std::move(other.store_)}, record_{std::exchange(other.record_, {})} {}
    Call& operator=(Call&& other) noexcept {
      Call old{std::move(other)};
      std::swap(store_, old.store_);
      std::swap(record_, old.record_);
      return *this;
    }
    ~Call() {
      if (*this) store_->abandon(record_);
    }

    /// True from its start until it is finished.
    explicit operator bool() const noexcept { return record_.number != 0; }

    /// Reports the server's answer, whatever its status. It does nothing if the call is false.
    void finish(int status, std::span<const HeaderView> headers = {}) {
      if (*this) store_->finish(record_, status, headers);
    }

    /// Instead of `finish`, reports a refusal that only the body shows. All calls pause for `atLeast`, even beyond
    /// `maxWait`, or for as long as after a 429 that names no time, if that is longer.
    void finishRefused(detail::DurationArg atLeast) {
      if (*this) store_->finishRefused(record_, atLeast.timeout());
    }

   private:
    friend Pacer;

    std::shared_ptr<detail::PacerStore> store_;
    detail::CallRecord record_;
  };

  Pacer() : Pacer{PacerOptions{}} {}
  explicit Pacer(PacerOptions options, const AnyClock& clock = {})
      : store_{std::make_shared<detail::PacerStore>(detail::checkedPeriod("maxWait", options.maxWait), options.policy,
                                                    clock)} {}

  /// Under a `ManualClock`, time counts from 1970.
  template <class Clock>
  requires(!std::same_as<Clock, Pacer> && WaitableClock<Clock>) explicit Pacer(Clock clock)
      : Pacer{PacerOptions{}, AnyClock{std::move(clock)}} {}

  Pacer(Pacer&&) noexcept = default;
  Pacer& operator=(Pacer&&) noexcept = default;
  ~Pacer() = default;

  /// Blocks until a call may go. `tokens`, a number or `Tokens`, counts against the limits on tokens, if the server
  /// states any.
  Call start(detail::TokensArg tokens = 0) { return await(tokens, detail::forever); }

  /// False unless the call may go at once.
  Call tryStart(detail::TokensArg tokens = 0) { return await(tokens, 0); }

  /// False if the time ran out first.
  Call startFor(detail::DurationArg timeout, detail::TokensArg tokens = 0) { return await(tokens, timeout.timeout()); }

#if RATEKIT_HAS_STOP_TOKEN
  /// False if a stop was requested first.
  Call start(const std::stop_token& stop, detail::TokensArg tokens = 0) { return await(tokens, detail::forever, stop); }
#endif

 private:
  friend detail::PacerAccess;

  /// The operation that starts `call`, which must stay where it is meanwhile.
  detail::Operation prepare(Call& call, detail::TokensArg tokens) {
    call.store_ = store_;
    call.record_.cost = tokens.cost;
    return store_->startOf(call.record_);
  }

  template <class Stop = detail::NoStop>
  Call await(detail::TokensArg tokens, detail::Nanos timeout, const Stop& stop = {}) {
    const detail::Count fewest = detail::least(tokens.cost.input, tokens.cost.output);
    if (fewest < 0) detail::fail("tokens is ", fewest, "; expected 0 or more");
    Call call;
    detail::blockOn(prepare(call, tokens), {timeout}, stop);
    return call;
  }

  std::shared_ptr<detail::PacerStore> store_;
};

namespace detail {
struct PacerAccess {
  static Operation prepare(Pacer& pacer, Pacer::Call& call, TokensArg tokens) { return pacer.prepare(call, tokens); }
};
}  // namespace detail

}  // namespace ratekit::http
