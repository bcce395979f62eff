#pragma once

#include <cstdint>
#include <utility>

#include <ratekit/detail/algorithm/sliding_log.hpp>

namespace ratekit::detail {

/// The state of any algorithm in 24 bytes: two numbers, or a log on the heap. All zeros is at rest for every one.
class AnyState {
 public:
  using Log = SlidingLogAlgorithm::State;

  explicit AnyState(Time start) noexcept : time{start} {}
  AnyState(const AnyState& other) : time{other.time} {
    other.hasLog() ? void(log() = *other.low_.log) : setNumbers(other.numbers());
  }
  AnyState(AnyState&& other) noexcept : time{other.time}, low_{other.low_}, high_{other.high_} { other.setNumbers({}); }
  AnyState& operator=(AnyState other) noexcept {
    time = other.time;
    std::swap(low_, other.low_);
    std::swap(high_, other.high_);
    return *this;
  }
  ~AnyState() {
    if (hasLog()) destroy(low_.log);
  }

  [[nodiscard]] Wide numbers() const noexcept { return {low_.number, high_}; }
  void setNumbers(Wide numbers) noexcept {
    low_.number = numbers.low;
    high_ = numbers.high;
  }

  [[nodiscard]] const Log* findLog() const noexcept { return hasLog() ? low_.log : nullptr; }
  Log& log() {
    if (!hasLog()) low_.log = new Log{time};
    high_ = logMark;
    return *low_.log;
  }

  Time time;

 private:
  static constexpr std::uint64_t logMark = UINT64_MAX;  // no number gets this high

  [[nodiscard]] bool hasLog() const noexcept { return high_ == logMark; }
  RATEKIT_DETAIL_NOINLINE static void destroy(Log* log) noexcept { delete log; }

  union {
    std::uint64_t number;
    Log* log;
  } low_{0};
  std::uint64_t high_ = 0;
};

}  // namespace ratekit::detail
