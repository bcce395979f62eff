// Built with -fno-exceptions. It holds its own copies of the inline functions that with.cpp calls.

#include <ratekit/token_bucket.hpp>

bool takeFromBoth(ratekit::TokenBucket<>& given, int capacity, const char* rate) {
  ratekit::TokenBucket own{capacity, ratekit::Rate::parse(rate)};
  return given.consume() && own.consume();
}
