// Built with RATEKIT_NO_THREADS, and without exceptions or RTTI.

#include <ratekit/atomic_bucket.hpp>

namespace {

constinit ratekit::AtomicBucket bucket{2, ratekit::perSecond(10)};

}  // namespace

int main() {
  int admitted = 0;
  for (std::chrono::milliseconds time{0}; time.count() <= 1000; ++time) {
    admitted += bucket.consumeAt(std::chrono::steady_clock::time_point{time}) ? 1 : 0;
  }
  return admitted == 12 ? 0 : 1;
}
