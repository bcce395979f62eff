#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include <ratekit/detail/redis/client/fork_safety.hpp>
#include <ratekit/redis/client_options.hpp>

namespace ratekit::redis::detail {

/// The user's function for credentials, as dials see it. A dial may outlast its client, and the function must not.
/// Thread-safe.
class CredentialSource {
 public:
  using Function = std::function<Credentials()>;

  struct Fetched {
    Credentials credentials{};
    std::string error{};  // if there are none
  };

  explicit CredentialSource(Function function) : function_{std::make_shared<Function>(std::move(function))} {}

  /// Blocks for as long as the function does.
  Fetched fetch() {
    std::unique_lock lock{mutex_};
    std::shared_ptr<const Function> function = function_;
    if (!function) return {.error = "the Redis client was destroyed"};
    ++running();
    lock.unlock();
    Fetched fetched = guardedFromFork([&] { return call(*function); });
    function = nullptr;
    lock.lock();
    --running();
    if (fetched.error.empty()) {
      lastPassword_ = fetched.credentials.password;
    } else if (!lastPassword_.empty() && fetched.error.find(lastPassword_) != std::string::npos) {
      fetched.error = "the credentials function threw; its message holds the password, and is left out";
    }
    return fetched;
  }

  /// Returns once the function is not running, and never will again.
  void close() {
    std::shared_ptr<const Function> function;  // ends after the lock does
    std::unique_lock lock{mutex_};
    function.swap(function_);
    // It polls, since a condition variable would carry its waiters into a child process.
    while (running() > 0) {
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::milliseconds{1});
      lock.lock();
    }
  }

 private:
  static Fetched call(const Function& function) {
    try {
      return {.credentials = function()};
    } catch (const std::exception& error) {
      return {.error = std::string{"the credentials function threw: "} + error.what()};
    } catch (...) {
      return {.error = "the credentials function threw"};
    }
  }

  /// How many threads of this process are in the function. Under `mutex_`.
  int& running() {
    if (fork_.acknowledgeFork()) running_ = 0;
    return running_;
  }

  ForkSafeMutex mutex_;
  std::shared_ptr<const Function> function_;
  std::string lastPassword_;
  ForkDetector fork_;
  int running_ = 0;
};

}  // namespace ratekit::redis::detail
