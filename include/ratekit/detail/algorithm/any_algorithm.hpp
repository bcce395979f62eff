#pragma once

#include <cstdint>
#include <utility>

#include <ratekit/detail/algorithm/any_state.hpp>
#include <ratekit/detail/algorithm/bucket.hpp>
#include <ratekit/detail/algorithm/fixed_window.hpp>
#include <ratekit/detail/algorithm/sliding_counter.hpp>
#include <ratekit/detail/algorithm/sliding_log.hpp>

namespace ratekit::detail {

enum class AlgorithmKind : std::uint8_t {
  TokenBucket,
  LeakyBucket,
  FixedWindow,
  SlidingLog,
  SlidingCounter,
  Unlimited
};

/// The algorithm that a `Policy` names: every function passes the call on.
struct AnyAlgorithm {
  using Kind = AlgorithmKind;
  using State = AnyState;

  struct Settings {
    Kind kind;
    BucketAlgorithm::Settings numbers;  // a window's limit is both `capacity` and `count`

    [[nodiscard]] constexpr bool isBucket() const noexcept { return kind <= Kind::LeakyBucket; }
    [[nodiscard]] constexpr Window::Settings window() const noexcept { return {numbers.capacity, numbers.period}; }
  };

  static constexpr BucketAlgorithm::Settings noLimit{unlimited, 0, 1, BucketAlgorithm::noQueue};

 private:
  /// Returns `use(algorithm, settings, state)`. No limit reads as a vast bucket that nothing is ever written to.
  template <class Use>
  RATEKIT_DETAIL_INLINE static auto read(const Settings& settings, const State& state, Use use) noexcept {
    if (settings.isBucket() || settings.kind == Kind::Unlimited) {
      return use(BucketAlgorithm{}, settings.numbers, BucketAlgorithm::State{state.time, state.numbers()});
    }
    return readWindow(settings, state, use);
  }

  template <class Use>
  RATEKIT_DETAIL_NOINLINE static auto readWindow(const Settings& settings, const State& state, Use use) noexcept {
    if (settings.kind == Kind::SlidingLog) {
      const State::Log* log = state.findLog();
      return log != nullptr ? use(SlidingLogAlgorithm{}, settings.window(), *log)
                            : use(SlidingLogAlgorithm{}, settings.window(), State::Log{state.time});
    }
    const auto low = static_cast<Count>(state.numbers().low);
    const auto high = static_cast<Count>(state.numbers().high);
    return settings.kind == Kind::FixedWindow
               ? use(FixedWindowAlgorithm{}, settings.window(), FixedWindowAlgorithm::State{state.time, low})
               : use(SlidingCounterAlgorithm{}, settings.window(),
                     SlidingCounterAlgorithm::State{state.time, high, low});
  }

  static Wide pack(const BucketAlgorithm::State& state) noexcept { return state.level; }
  static Wide pack(const FixedWindowAlgorithm::State& state) noexcept {
    return {static_cast<std::uint64_t>(state.count)};
  }
  static Wide pack(const SlidingCounterAlgorithm::State& state) noexcept {
    return {static_cast<std::uint64_t>(state.current), static_cast<std::uint64_t>(state.previous)};
  }

  /// Runs `change(algorithm, settings, state)`, and keeps the state.
  template <class Change>
  RATEKIT_DETAIL_INLINE static void write(const Settings& settings, State& state, Change change) {
    if (settings.kind == Kind::SlidingLog) return writeLog(settings, state, change);
    if (settings.kind == Kind::Unlimited) return;
    read(settings, state, [&state, change]<class A>(A algorithm, const auto& own, const auto& unpacked) {
      if constexpr (!std::same_as<A, SlidingLogAlgorithm>) {
        auto changed = unpacked;
        change(algorithm, own, changed);
        state.time = changed.time;
        state.setNumbers(pack(changed));
      }
    });
  }

  template <class Change>
  RATEKIT_DETAIL_NOINLINE static void writeLog(const Settings& settings, State& state, Change change) {
    change(SlidingLogAlgorithm{}, settings.window(), state.log());
    state.time = state.log().time;
  }

 public:
  static Count limit(const Settings& settings) noexcept { return settings.numbers.capacity; }
  static bool isContinuous(const Settings& settings) noexcept { return settings.isBucket(); }

  static Count used(const Settings& settings, const State& state, Time now) noexcept {
    return read(settings, state, [=](auto a, const auto&... own) { return a.used(own..., now); });
  }

  RATEKIT_DETAIL_INLINE static bool fits(const Settings& settings, const State& state, Time now, Count n) noexcept {
    return read(settings, state, [=](auto a, const auto&... own) { return a.fits(own..., now, n); });
  }

  static Nanos untilUsed(const Settings& settings, const State& state, Time now, Count n) noexcept {
    return read(settings, state, [=](auto a, const auto&... own) { return a.untilUsed(own..., now, n); });
  }

  static Nanos untilRestWith(const Settings& settings, const State& state, Time now, Count n) noexcept {
    if (settings.kind == Kind::Unlimited) return 0;
    return read(settings, state, [=](auto a, const auto&... own) { return a.untilRestWith(own..., now, n); });
  }

  static Nanos recovery(const Settings& settings, Count n) noexcept {
    if (settings.kind == Kind::Unlimited) return 0;
    return read(settings, State{0}, [=](auto a, const auto& own, const auto& /*state*/) { return a.recovery(own, n); });
  }

  static Nanos delay(const Settings& settings, const State& state, Time now) noexcept {
    if (settings.kind != Kind::LeakyBucket) return 0;
    return BucketAlgorithm::delay(settings.numbers, {state.time, state.numbers()}, now);
  }

  static Wide mark(const Settings& settings, const State& state) noexcept {
    return read(settings, state, [](auto a, const auto&... own) { return a.mark(own...); });
  }

  RATEKIT_DETAIL_INLINE static void take(const Settings& settings, State& state, Time now, Count n) {
    write(settings, state, [=](auto a, auto&&... own) { a.take(own..., now, n); });
  }

  static void giveBack(const Settings& settings, State& state, Time now, Count n, Time takenAt) {
    write(settings, state, [=](auto a, auto&&... own) { a.giveBack(own..., now, n, takenAt); });
  }

  static void roundUp(const Settings& settings, State& state) {
    write(settings, state, [](auto a, auto&&... own) { a.roundUp(own...); });
  }

  static void unbook(const Settings& settings, State& state, Time now, Booking booking) {
    write(settings, state, [=](auto a, auto&&... own) { a.unbook(own..., now, booking); });
  }

  /// From one algorithm to another, the usage is rounded up and counts as taken just now.
  static void convert(const Settings& from, const Settings& to, State& state, Time now) {
    if (from.kind == to.kind || (from.isBucket() && to.isBucket())) {
      return write(from, state, [&]<class A>(A algorithm, const auto& own, auto& unpacked) {
        if constexpr (std::same_as<A, BucketAlgorithm>) {
          algorithm.convert(own, to.numbers, unpacked, now);
        } else {
          algorithm.convert(own, to.window(), unpacked, now);
        }
      });
    }
    const Count usage = used(from, state, now);
    const Count debt = least(most(usage - limit(from), 0), maxCount);
    State converted{now};
    take(to, converted, now, to.isBucket() ? least(usage, limit(to) + debt) : usage);
    state = std::move(converted);
  }
};

}  // namespace ratekit::detail
