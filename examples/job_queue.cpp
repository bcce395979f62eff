// A burst of jobs, drained evenly by a leaky bucket. What does not fit the queue is dropped.

#include <iostream>
#include <queue>
#include <thread>

#include <ratekit/leaky_bucket.hpp>

using namespace ratekit;
using namespace std::chrono_literals;

struct Job {
  int id;
  std::chrono::steady_clock::time_point due;
};

int main() {
  LeakyBucket bucket{5, perSecond(20)};
  const auto start = bucket.clock().now();

  std::queue<Job> jobs;
  for (int id = 1; id <= 7; ++id) {
    if (const Decision decision = bucket.decide()) {
      jobs.push({id, bucket.clock().now() + decision.delay});
    } else {
      std::cout << "job " << id << " dropped; there is room in " << decision.retryAfter / 1ms << " ms\n";
    }
  }

  for (; !jobs.empty(); jobs.pop()) {
    std::this_thread::sleep_until(jobs.front().due);
    std::cout << "job " << jobs.front().id << " runs at " << (bucket.clock().now() - start) / 1ms << " ms\n";
  }
}
