#pragma once

#include <unistd.h>

#include <cstdint>
#include <iostream>
#include <string>
#include <utility>

#include <ratekit/token_bucket.hpp>

namespace replay {

/// A count on the terminal, for work that lasts longer than a moment.
class Progress {
 public:
  explicit Progress(std::string what) : what_{std::move(what)} {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (shown_) std::cerr << "\r\x1b[K";
  }

  void tick() {
    if (++count_ % 16'384 != 0 || !onTerminal_ || !updates_.consume()) return;
    std::cerr << '\r' << what_ << ": " << count_ << " lines" << std::flush;
    shown_ = true;
  }

 private:
  std::string what_;
  std::int64_t count_ = 0;
  bool onTerminal_ = isatty(STDERR_FILENO) != 0;
  bool shown_ = false;
  ratekit::TokenBucket<> updates_{1, ratekit::perSecond(5), ratekit::InitialTokens{0}};
};

}  // namespace replay
