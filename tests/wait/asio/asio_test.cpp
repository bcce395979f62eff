#include <atomic>
#include <deque>

#include <ratekit/asio.hpp>

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>

#include "support/catch.hpp"
#include "support/limiters.hpp"
#include "support/waiting.hpp"

namespace {

namespace asio = boost::asio;

/// Notes how waits end, in order.
struct Loop {
  auto note(char name) {
    return [this, name](boost::system::error_code error) {
      ended += name;
      if (error) ended += error == asio::error::operation_aborted ? "(cancelled)" : "(invalid)";
    };
  }
  std::string run() {
    io.restart();
    io.poll();
    return std::exchange(ended, {});
  }

  std::string ended;
  asio::io_context io;
};

}  // namespace

TEST_CASE("asynchronous waiters complete in arrival order, and never inside the call") {
  ManualClock clock;
  TokenBucket bucket{2, perSecond(1), clock};
  Loop loop;
  asyncWait(loop.io.get_executor(), bucket, 2, loop.note('a'));
  asyncWait(loop.io.get_executor(), bucket, 2, loop.note('b'));
  asyncWait(loop.io.get_executor(), bucket, 3, loop.note('x'));
  asyncWait(loop.io.get_executor(), bucket, 1, loop.note('c'));
  CHECK(loop.ended.empty());
  CHECK(loop.run() == "ax(invalid)");
  clock.advance(2s - 1ns);
  CHECK(loop.run().empty());
  clock.advance(3s);
  asyncWait(loop.io.get_executor(), bucket, 1, loop.note('d'));
  CHECK(loop.run() == "bcd");
  CHECK(loop.io.stopped());
}

TEST_CASE("cancelling costs nothing, in line or in a delay") {
  ManualClock clock;
  KeyedLimiter queue{Policy::parse("leaky-bucket 2/2s"), clock};
  asio::cancellation_signal cancelDelayed;
  asio::cancellation_signal cancelQueued;
  Loop loop;
  REQUIRE(queue.consume("k"));
  asyncWait(loop.io.get_executor(), queue, "k", 1, asio::bind_cancellation_slot(cancelDelayed.slot(), loop.note('a')));
  asyncWait(loop.io.get_executor(), queue, "k", 1, asio::bind_cancellation_slot(cancelQueued.slot(), loop.note('b')));
  asyncWait(loop.io.get_executor(), queue, "k", 1, loop.note('c'));
  CHECK(loop.run().empty());
  cancelQueued.emit(asio::cancellation_type::total);
  CHECK(loop.run() == "b(cancelled)");
  cancelDelayed.emit(asio::cancellation_type::terminal);
  CHECK(loop.run() == "a(cancelled)");
  clock.advance(1s);
  CHECK(loop.run() == "c");
}

TEST_CASE("blocking and asynchronous waiters share one line, even if the loop stands still", "[threads]") {
  ManualClock clock;
  SlidingLog<AnyClock> log{1, 1s, clock};
  Loop loop;
  REQUIRE(log.consume());
  asyncWait(loop.io.get_executor(), log, 1, loop.note('a'));
  auto blocked = asleep(clock, 2, [&] { return log.waitFor(2s); });
  clock.advance(2s);
  CHECK(blocked.get());
  CHECK(loop.run() == "a");
}

TEST_CASE("waits that their context abandons leave the line") {
  TokenBucket bucket{1, Rate{}, InitialTokens{0}, ManualClock{}};
  {
    Loop loop;
    for (int i = 0; i < 3; ++i) asyncWait(loop.io.get_executor(), bucket, 1, loop.note('a'));
    CHECK(loop.run().empty());
  }
  bucket.addTokens(1);
  CHECK(bucket.waitFor(0s));
}

TEST_CASE("a coroutine is paced exactly") {
  TokenBucket bucket{1, perSecond(3), ManualClock::autoAdvancing()};
  asio::io_context io;
  const auto paced = [&]() -> asio::awaitable<void> {
    for (int i = 0; i <= 300; ++i) co_await asyncWait(io.get_executor(), bucket, 1, asio::use_awaitable);
  };
  asio::co_spawn(io, paced(), asio::detached);
  io.run();
  CHECK(timeOf(bucket.clock()) == 100s);
}

TEST_CASE("on a real clock and several threads, every waiter gets through, none early", "[threads]") {
  const auto start = std::chrono::steady_clock::now();
  TokenBucket bucket{1, perSecond(10'000), InitialTokens{0}};
  asio::io_context io;
  std::atomic<int> admitted = 0;
  for (int i = 0; i < 499; ++i) asyncWait(io.get_executor(), bucket, 1, [&](auto error) { admitted += error ? 0 : 1; });
  auto last = asyncWait(io.get_executor(), bucket, 1, asio::use_future);
  onThreads(4, [&](int /*thread*/) { io.run(); });
  last.get();
  CHECK(admitted == 499);
  CHECK(std::chrono::steady_clock::now() - start >= 50ms);
}

namespace {

template <class T>
struct CountingAllocator {
  using value_type = T;
  explicit CountingAllocator(std::array<int, 2>& counted) : counts{&counted} {}
  template <class U>
  explicit CountingAllocator(const CountingAllocator<U>& other) : counts{other.counts} {}
  bool operator==(const CountingAllocator&) const = default;

  T* allocate(std::size_t size) { return ++(*counts)[0], std::allocator<T>{}.allocate(size); }
  void deallocate(T* memory, std::size_t size) { ++(*counts)[1], std::allocator<T>{}.deallocate(memory, size); }

  std::array<int, 2>* counts;  // of allocations, and of releases
};

struct AllocatingHandler {
  using allocator_type = CountingAllocator<char>;
  [[nodiscard]] allocator_type get_allocator() const { return allocator; }  // NOLINT(readability-identifier-naming)
  void operator()(boost::system::error_code /*error*/) const { *seen = *allocator.counts; }

  allocator_type allocator;
  std::array<int, 2>* seen;
};

}  // namespace

TEST_CASE("a handler's allocator is used, and its memory is free before it runs") {
  TokenBucket bucket{1};
  std::array<int, 2> counts{};
  std::array<int, 2> seen{};
  Loop loop;
  asyncWait(loop.io.get_executor(), bucket, 1, AllocatingHandler{CountingAllocator<char>{counts}, &seen});
  loop.run();
  CHECK(seen[0] > 0);
  CHECK(seen[1] == seen[0]);
}

#if __has_include(<boost/asio/cancel_after.hpp>)
#include <boost/asio/cancel_after.hpp>

TEST_CASE("cancel_after ends a wait") {
  TokenBucket bucket{1, Rate{}, InitialTokens{0}};
  Loop loop;
  asyncWait(loop.io.get_executor(), bucket, 1, asio::cancel_after(1ms, loop.note('a')));
  loop.io.run();
  CHECK(loop.ended == "a(cancelled)");
}
#endif
