// Built with RATEKIT_NO_THREADS, and without exceptions or RTTI. Also the program whose size is given for Cortex-M.

#include <ratekit/token_bucket.hpp>

namespace {

volatile std::uint32_t ticks = 0;  // what a timer interrupt would count

struct TickClock {
  static auto now() { return std::chrono::sys_days{} + std::chrono::milliseconds{ticks}; }
};

}  // namespace

int main() {
  ratekit::TokenBucket<TickClock, ratekit::Unsynchronized> bucket{2, ratekit::perSecond(10)};
  int admitted = 0;
  while (ticks <= 1000) {
    admitted += bucket.consume() ? 1 : 0;
    ticks = ticks + 1;
  }
  return admitted == 12 ? 0 : 1;
}
