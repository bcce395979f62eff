#pragma once

#include <chrono>
#include <future>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ratekit/redis/transport.hpp>

/// Sends `command` with `executeAsync`. A second callback ends the program, as the promise then throws.
inline std::future<ratekit::redis::Reply> askAsync(ratekit::redis::Transport& client, std::string_view key,
                                                   const std::vector<std::string>& command,
                                                   std::chrono::milliseconds timeout = std::chrono::seconds{10}) {
  const std::vector<std::string_view> words(command.begin(), command.end());
  const auto promise = std::make_shared<std::promise<ratekit::redis::Reply>>();
  auto future = promise->get_future();
  client.executeAsync(key, words, std::chrono::steady_clock::now() + timeout,
                      [promise](ratekit::redis::Reply reply) { promise->set_value(std::move(reply)); });
  return future;
}
