// What a program pays for one keyed limiter, of any algorithm.

#include <string>

#include <ratekit/keyed_limiter.hpp>

int main(int argc, char** argv) {
  ratekit::KeyedLimiter<std::string> limiter{ratekit::Policy::parse(argc > 1 ? argv[1] : "5/s")};
  return limiter.decide(argv[0]).allowed ? 0 : 1;
}
