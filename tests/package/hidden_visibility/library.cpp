// Built twice, as two shared libraries that hide all but this function.

#include <ratekit/token_bucket.hpp>

#ifndef WAIT_IN
#define WAIT_IN waitInFirst
#endif

__attribute__((visibility("default"))) void WAIT_IN(ratekit::TokenBucket<ratekit::ManualClock>& bucket) {
  bucket.wait();
}
