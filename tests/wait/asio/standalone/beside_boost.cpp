// Puts the Boost.Asio form of the same code in the program. If the two shared a name, the linker would keep only one.

#include <ratekit/asio/limits.hpp>

#include <boost/asio/io_context.hpp>

/// Advances the clock a second at a time until a wait for one token is over.
bool waitsOnBoost(ratekit::TokenBucket<ratekit::ManualClock>& bucket, ratekit::ManualClock& clock) {
  boost::asio::io_context io;
  bool isAdmitted = false;
  ratekit::asyncWait(io.get_executor(), bucket, 1, [&](boost::system::error_code error) { isAdmitted = !error; });
  for (int second = 0; second < 10 && !isAdmitted; ++second) {
    clock.advance(std::chrono::seconds{1});
    io.poll();
  }
  return isAdmitted;
}
