// Built with exceptions. A bad setting must throw here, whichever file the linker reads first.

#include <stdexcept>

#include <ratekit/token_bucket.hpp>

bool takeFromBoth(ratekit::TokenBucket<>& given, int capacity, const char* rate);

int main(int argc, char** /*argv*/) {
  int caught = 0;
  try {
    ratekit::TokenBucket{-argc, ratekit::perSecond(1)}.consume();
  } catch (const std::invalid_argument&) {
    ++caught;
  }
  try {
    ratekit::Rate::parse("nonsense");
  } catch (const std::invalid_argument&) {
    ++caught;
  }
  ratekit::TokenBucket bucket{1};
  return caught == 2 && takeFromBoth(bucket, 1, "1/s") ? 0 : 1;
}
