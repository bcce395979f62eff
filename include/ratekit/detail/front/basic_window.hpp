#pragma once

#include <utility>

#include <ratekit/detail/algorithm/window.hpp>
#include <ratekit/detail/front/basic_limiter.hpp>

namespace ratekit::detail {

/// What the three windows share beyond the common verbs.
template <Algorithm A, ClockLike Clock, Threading T>
class BasicWindow : public BasicLimiter<A, Clock, T> {
 public:
  /// Changes the settings while in use. What is used stays used.
  void reconfigure(CountArg limit, DurationArg window) { this->replaceSettings(Window::settings(limit, window)); }

  /// Changes the limit and keeps the window.
  void reconfigure(CountArg limit) {
    this->changeSettings([count = checkedCount("limit", limit)](Window::Settings old) {
      return Window::Settings{count, old.window};
    });
  }

 protected:
  BasicWindow(CountArg limit, DurationArg window, Clock clock)
      : BasicLimiter<A, Clock, T>{Window::settings(limit, window), std::move(clock)} {}
};

}  // namespace ratekit::detail
