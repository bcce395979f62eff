#ifdef __linux__

#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <memory>
#include <new>
#include <thread>

#include <ratekit/atomic_bucket.hpp>

#include "support/catch.hpp"

namespace atomic_bucket_process_test {

/// A `T` in memory that children share.
template <class T, class... Args>
auto makeShared(Args... args) {
  void* memory = mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  REQUIRE(memory != MAP_FAILED);
  const auto unmap = [](T* object) { munmap(object, sizeof(T)); };
  return std::unique_ptr<T, decltype(unmap)>{new (memory) T{args...}, unmap};
}

/// A child process, which gets SIGKILL when this ends.
class Worker {
 public:
  template <class Work>
  explicit Worker(Work work) : id_{fork()} {
    if (id_ == 0) {
      work();
      _exit(0);
    }
    REQUIRE(id_ > 0);
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() {
    kill(id_, SIGKILL);
    waitpid(id_, nullptr, 0);
  }

  [[nodiscard]] pid_t id() const { return id_; }

  /// The signal that next stops it, or 0 if it ends.
  [[nodiscard]] int awaitStop() const {
    siginfo_t info{};
    waitid(P_PID, static_cast<id_t>(id_), &info, WSTOPPED | WEXITED | WNOWAIT);
    return info.si_code == CLD_TRAPPED ? info.si_status : 0;
  }

 private:
  pid_t id_;
};

TEST_CASE("workers that are killed leave a shared AtomicBucket usable, and within its bound") {
  constexpr std::int64_t capacity = 50;
  const Rate rate{999'999'999'989, 8'784h};  // a token in 32 us, and ticks that wrap every 18 ms
  const auto bucket = makeShared<AtomicBucket<>>(capacity, rate);
  const auto admitted = makeShared<std::atomic<std::int64_t>>(0);
  const auto work = [&] {
    while (true) *admitted += bucket->consume() ? 1 : 0;
  };
  const auto start = std::chrono::steady_clock::now();
  for (int round = 0; round < 20; ++round) {
    {
      const std::int64_t goal = *admitted + 2 * capacity;
      const std::array workers{Worker{work}, Worker{work}, Worker{work}};
      for (int i = 0; i < 30'000 && *admitted < goal; ++i) std::this_thread::sleep_for(1ms);
      REQUIRE(*admitted >= goal);
    }
    REQUIRE(bucket->retryAfter(capacity) < 2ms);
  }
  CHECK(*admitted <= capacity + (std::chrono::steady_clock::now() - start) / 31'622ns);
  std::this_thread::sleep_for(2ms);
  CHECK(bucket->consume(capacity));
}

#ifdef __x86_64__  // where no emulator stands in the way of stepping

struct SetClock {
  static inline std::chrono::nanoseconds time{0};
  static auto now() { return std::chrono::sys_days{} + time; }
};

TEST_CASE("after any instruction of a call, an AtomicBucket's bytes are those of a working bucket") {
  using Bucket = AtomicBucket<SetClock>;
  // Within a lease, past it while still filling, past it and full, idle, and after one wrap.
  const std::chrono::nanoseconds idle = GENERATE(as<std::chrono::nanoseconds>{}, 100us, 1ms, 3ms, 5ms, 18'446'744ns);
  CAPTURE(idle.count());
  SetClock::time = 1h;
  const auto bucket = makeShared<Bucket>(50, Rate{999'999'999'989, 8'784h});
  REQUIRE(bucket->consume(50));
  SetClock::time += idle;
  const std::int64_t before = bucket->available();

  const Worker worker{[&] {
    if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0) return;
    kill(getpid(), SIGSTOP);
    bucket->consume();
    kill(getpid(), SIGSTOP);
  }};
  if (worker.awaitStop() != SIGSTOP) {
    WARN("skipped: this system does not allow ptrace");
    return;
  }
  do {
    Bucket left{1, 1};  // as the worker would leave it, if it died now
    std::memcpy(static_cast<void*>(&left), bucket.get(), sizeof left);
    const std::int64_t available = left.available();
    REQUIRE(available <= before);
    REQUIRE(available >= before - 1);
    REQUIRE(left.consume(available));
    REQUIRE_FALSE(left.consume());
    REQUIRE(left.consumeAt(SetClock::now() + 2ms, 50));
    REQUIRE(ptrace(PTRACE_SINGLESTEP, worker.id(), nullptr, nullptr) == 0);
  } while (worker.awaitStop() == SIGTRAP);
  CHECK(bucket->available() == before - 1);
}

#endif

}  // namespace atomic_bucket_process_test

#endif
