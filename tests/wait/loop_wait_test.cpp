#include <atomic>
#include <memory>
#include <optional>

#include <ratekit/loop_wait.hpp>
#include <ratekit/ratekit.hpp>

#include "support/catch.hpp"
#include "support/limiters.hpp"
#include "support/waiting.hpp"

namespace {

struct EmptyBucketOnALoop {
  using Status = LoopWait::Status;

  auto countWakeUps() {
    return [this] { ++wakeUps; };
  }

  /// A wait that has joined the line.
  LoopWait waiting(const Need& wanted) {
    LoopWait wait{wanted, countWakeUps()};
    REQUIRE(wait.step().status == Status::Waiting);
    return wait;
  }

  ManualClock clock;
  TokenBucket<ManualClock> bucket{3, perSecond(1), InitialTokens{0}, clock};
  std::atomic<int> wakeUps = 0;
};

}  // namespace

TEST_CASE_METHOD(EmptyBucketOnALoop, "a loop wait that fits is admitted once, by its first step, with no wake-up") {
  clock.advance(3s);
  LoopWait wait{need(bucket, 2), countWakeUps()};
  CHECK(bucket.available() == 3);
  CHECK(wait.step().status == Status::Admitted);
  CHECK(wait.step().status == Status::Admitted);
  CHECK(wait.cancel().status == Status::Admitted);
  CHECK(bucket.available() == 1);
  CHECK(wakeUps == 0);
}

TEST_CASE_METHOD(EmptyBucketOnALoop, "a ManualClock wakes a loop wait when it is due, and not a nanosecond sooner") {
  LoopWait wait = waiting(need(bucket, 2));
  clock.advance(2s - 1ns);
  CHECK(wakeUps == 0);
  CHECK_FALSE(wait.step().timeout.has_value());
  clock.advance(1ns);
  CHECK(wakeUps == 1);
  CHECK(wait.step().status == Status::Admitted);
}

TEST_CASE_METHOD(EmptyBucketOnALoop, "a clock that jumps by itself has a loop wait step again at once") {
  TokenBucket jumping{1, perSecond(1), InitialTokens{0}, ManualClock::autoAdvancing()};
  LoopWait wait{need(jumping), countWakeUps()};
  CHECK(wait.step().timeout == 0ns);
  CHECK(wait.step().status == Status::Admitted);
}

TEST_CASE_METHOD(EmptyBucketOnALoop, "on a real clock a loop wait names its timeout, and a refund wakes it sooner") {
  TokenBucket real{1, Rate{1, 10h}, InitialTokens{0}};
  LoopWait wait{need(real), countWakeUps()};
  const auto timeout = wait.step().timeout.value_or(0ns);
  CHECK(timeout > 9h);
  CHECK(timeout <= 10h);
  real.refund(1);
  CHECK(wakeUps == 1);
  CHECK(wait.step().status == Status::Admitted);
}

TEST_CASE_METHOD(EmptyBucketOnALoop, "a loop wait for a bad request is impossible") {
  const int n = GENERATE(-1, 4);
  CHECK(LoopWait{need(bucket, n), countWakeUps()}.step().status == Status::Impossible);
}

TEST_CASE_METHOD(EmptyBucketOnALoop, "a loop wait needs a wake-up callback") {
  CHECK_COMPLAINS("callback of a LoopWait is empty", LoopWait(need(bucket), nullptr));
}

TEST_CASE_METHOD(EmptyBucketOnALoop, "a loop wait takes from all its limits at once") {
  KeyedLimiter users{Policy::parse("5/h"), clock};
  LoopWait wait{{need(users, "ann", 2), need(bucket)}, countWakeUps()};
  CHECK(wait.step().status == Status::Waiting);
  CHECK(users.available("ann") == 5);
  clock.advance(1s);
  CHECK(wait.step().status == Status::Admitted);
  CHECK(users.available("ann") == 3);
  CHECK(bucket.available() == 0);
}

TEST_CASE_METHOD(EmptyBucketOnALoop, "loop waits and blocked threads stand in one line", "[threads]") {
  LoopWait first = waiting(need(bucket, 2));
  auto second = asleep(clock, 2, [&] { return bucket.waitFor(1h); });
  LoopWait third = waiting(need(bucket));
  clock.advance(2s);
  CHECK(first.step().status == Status::Admitted);
  clock.advance(1s);
  CHECK(second.get());
  CHECK(third.step().status == Status::Waiting);
  clock.advance(1s);
  CHECK(third.step().status == Status::Admitted);
}

TEST_CASE_METHOD(EmptyBucketOnALoop, "a loop wait that is given up makes way for the next") {
  auto large = std::make_unique<LoopWait>(waiting(need(bucket, 3)));
  LoopWait small = waiting(need(bucket));
  clock.advance(1s);
  SECTION("cancelled") { CHECK(large->cancel().status == Status::Cancelled); }
  SECTION("destroyed") { large.reset(); }
  CHECK(wakeUps == 1);
  CHECK(small.step().status == Status::Admitted);
}

TEST_CASE_METHOD(EmptyBucketOnALoop, "a loop wait that is destroyed during a leaky delay gives its turn back") {
  LeakyBucket queue{5, perSecond(1), clock};
  REQUIRE(queue.consume());
  std::optional<LoopWait> wait = waiting(need(queue, 2));
  CHECK(queue.available() == 2);
  wait.reset();
  CHECK(queue.available() == 4);
}

TEST_CASE_METHOD(EmptyBucketOnALoop, "an admission that no step has reported is given back") {
  const std::string algorithm = GENERATE("token-bucket", "fixed-window", "sliding-log", "sliding-counter");
  KeyedLimiter users{Policy::parse(algorithm + " 5/h"), clock};
  REQUIRE(users.consume("ann", 5));
  LoopWait wait = waiting(need(users, "ann", 2));
  users.reset("ann");
  REQUIRE(users.available("ann") == 3);
  CHECK(wait.cancel().status == Status::Cancelled);
  CHECK(users.available("ann") == 5);
}

TEST_CASE_METHOD(EmptyBucketOnALoop, "a loop wait that has ended may outlast its limiter") {
  auto brief = std::make_unique<KeyedLimiter<std::string, ManualClock>>(Policy::parse("1/s"), clock);
  LoopWait wait{need(*brief, "k"), countWakeUps()};
  REQUIRE(wait.step().status == Status::Admitted);
  brief.reset();
  CHECK(wait.step().status == Status::Admitted);
}
