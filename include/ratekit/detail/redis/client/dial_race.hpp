#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <ratekit/detail/redis/client/connection.hpp>

namespace ratekit::redis::detail {

/// A connection that is ready for use, or why there is none.
struct Dialed {
  std::shared_ptr<Connection> connection;
  std::string error{};
  std::size_t winner = 0;  // which alternative of a race gave the connection
};

/// The first connection that `dial(0)` to `dial(count - 1)` give. Each starts when an earlier one fails, or has had
/// `headStart`: so a dead alternative holds nobody up, and a slow one is not cut short.
///
/// The losers run on in their own threads, so `dial` must own all that it uses.
inline Dialed dialRace(std::size_t count, Deadline::duration headStart,
                       const std::function<Dialed(std::size_t)>& dial) {
  if (count == 1) return dial(0);
  struct Finishers {
    std::mutex mutex;
    std::condition_variable changed;
    std::deque<std::size_t> indices;
  };
  const auto finishers = std::make_shared<Finishers>();
  const auto anyFinished = [&] { return !finishers->indices.empty(); };
  std::vector<std::future<Dialed>> results;
  std::string errors;

  std::unique_lock lock{finishers->mutex};
  for (std::size_t failed = 0; failed < count;) {
    if (const std::size_t index = results.size(); index < count) {
      std::packaged_task<Dialed(std::size_t)> task{dial};
      results.push_back(task.get_future());
      std::thread{[finishers, index, run = std::move(task)]() mutable {
        run(index);
        const std::lock_guard finishing{finishers->mutex};
        finishers->indices.push_back(index);
        finishers->changed.notify_one();
      }}.detach();
      if (!finishers->changed.wait_for(lock, headStart, anyFinished)) continue;
    }
    finishers->changed.wait(lock, anyFinished);
    const std::size_t finisher = finishers->indices.front();
    finishers->indices.pop_front();
    const Dialed dialed = results[finisher].get();
    if (dialed.connection) return {dialed.connection, {}, finisher};
    if (errors.find(dialed.error) == std::string::npos) errors.append(errors.empty() ? "" : "; ").append(dialed.error);
    ++failed;
  }
  return {nullptr, errors};
}

}  // namespace ratekit::redis::detail
