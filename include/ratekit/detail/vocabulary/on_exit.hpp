#pragma once

#include <concepts>
#include <utility>

#include <ratekit/version.hpp>

// Keeping state whole when an allocation throws, in code that also builds without exceptions.

namespace ratekit::detail {

/// Runs an action at the end of its scope, unless it is dismissed.
template <std::invocable Action>
class OnExit {
 public:
  explicit OnExit(Action action) noexcept : action_{std::move(action)} {}
  OnExit(const OnExit&) = delete;
  OnExit& operator=(const OnExit&) = delete;
  ~OnExit() {
    if (armed_) action_();
  }

  void dismiss() noexcept { armed_ = false; }

 private:
  Action action_;
  bool armed_ = true;
};

/// False if `action` threw. For work that can be left undone, or to someone else.
bool succeeds(std::invocable auto action) noexcept {
#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
  try {
    action();
  } catch (...) {
    return false;
  }
#else
  action();
#endif
  return true;
}

}  // namespace ratekit::detail
