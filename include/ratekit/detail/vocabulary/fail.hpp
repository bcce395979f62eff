#pragma once

#include <array>
#include <charconv>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string_view>

#include <ratekit/detail/vocabulary/config.hpp>
#include <ratekit/detail/vocabulary/units.hpp>

namespace ratekit::detail {

// Where some source files have exceptions and some do not, the linker keeps either kind's copy of each inline function.
// So a copy without exceptions throws too, through a function that only the other kind defines. That takes
// weak symbols, and is not worth its bytes on bare metal.
#if defined(__ELF__) && defined(__unix__) && !defined(RATEKIT_FAIL)
#define RATEKIT_DETAIL_HAS_WEAK_THROW
#ifdef __cpp_exceptions
[[noreturn, gnu::used]] inline void throwInvalidArgument(const char* message) { throw std::invalid_argument{message}; }
#else
[[noreturn, gnu::weak]] void throwInvalidArgument(const char* message);
#endif
#endif

/// Reports a caller's mistake. `message` starts with "ratekit: ".
[[noreturn]] inline void throwInvalid(const char* message) {
#if defined(RATEKIT_FAIL)
  RATEKIT_FAIL(message);
  std::abort();
#elif defined(__cpp_exceptions) || defined(_CPPUNWIND)
  throw std::invalid_argument{message};
#else
#ifdef RATEKIT_DETAIL_HAS_WEAK_THROW
  if (&throwInvalidArgument != nullptr) throwInvalidArgument(message);
#endif
  std::fputs(message, stderr);
  std::fputs("\n", stderr);
  std::abort();
#endif
}

/// An error message built without the heap, which small targets lack.
class Message {
 public:
  void append(std::string_view text) noexcept {
    for (const char c : text) {
      if (size_ + 1 < text_.size()) text_[size_++] = c;
    }
  }
  RATEKIT_DETAIL_COLD void append(std::int64_t number) noexcept {
    std::array<char, 21> digits{};
    std::to_chars(digits.data(), &digits.back(), number);
    append(digits.data());
  }
  [[nodiscard]] const char* text() const noexcept { return text_.data(); }

 private:
  std::array<char, 256> text_{};
  std::size_t size_ = 0;
};

template <class... Parts>
[[noreturn]] RATEKIT_DETAIL_COLD void fail(Parts... parts) {
  Message message;
  message.append("ratekit: ");
  (message.append(parts), ...);
  throwInvalid(message.text());
}

constexpr Count checkedCount(const char* setting, CountArg count, Count highest = maxCount) {
  if (count.value < 0 || count.value > highest) fail(setting, " is ", count.value, "; expected 0 to ", highest);
  return count.value;
}

constexpr Nanos checkedPeriod(const char* setting, DurationArg period) {
  if (!period.isNumber) fail(setting, " is NaN; expected 1 ns to 366 days");
  if (period.value < 1 || period.value > maxPeriod)
    fail(setting, " is ", period.value, " ns; expected 1 ns to 366 days");
  return period.value;
}

/// For the verbs that cannot answer with a refusal.
constexpr Count checkedAmount(const char* verb, CountArg n) {
  if (n.value < 0) fail(verb, " was given ", n.value, "; n must not be negative");
  return n.value;
}

}  // namespace ratekit::detail
