// Paces three messages from an epoll loop, which stays free for its other descriptors. Linux only.

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <iostream>

#include <ratekit/loop_wait.hpp>
#include <ratekit/token_bucket.hpp>

using namespace ratekit;
using namespace std::chrono_literals;

/// Rounds up: a step that comes too early would only ask for another.
int epollTimeout(const LoopWait::Step& step) {
  if (!step.timeout) return -1;
  const auto timeout = std::min<std::chrono::nanoseconds>(*step.timeout, 24h);  // so that it fits an int
  return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(timeout).count());
}

int main() {
  const int loop = epoll_create1(EPOLL_CLOEXEC);
  const int wakeUps = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  epoll_event event{.events = EPOLLIN, .data = {.fd = wakeUps}};
  if (epoll_ctl(loop, EPOLL_CTL_ADD, wakeUps, &event) != 0) return 1;

  const auto start = std::chrono::steady_clock::now();
  TokenBucket bytes{1000, perSecond(10'000)};

  for (const int size : {1000, 500, 4000}) {
    LoopWait wait{need(bytes, size), [wakeUps] { eventfd_write(wakeUps, 1); }};
    LoopWait::Step step = wait.step();
    for (; step.status == LoopWait::Status::Waiting; step = wait.step()) {
      if (epoll_wait(loop, &event, 1, epollTimeout(step)) < 1) continue;
      eventfd_t count = 0;
      if (event.data.fd == wakeUps) eventfd_read(wakeUps, &count);  // a server handles its sockets here too
    }
    if (step.status == LoopWait::Status::Admitted) {
      std::cout << size << " bytes go at " << (std::chrono::steady_clock::now() - start) / 1ms << " ms\n";
    } else {
      std::cout << size << " bytes can never go\n";
    }
  }
  close(wakeUps);
  close(loop);
}
