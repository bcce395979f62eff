#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>

#include "socket.hpp"

/// A slow link to a port on loopback: it adds `roundTrip`, half in each direction, and does not limit bandwidth.
class DelayingRelay {
 public:
  using Clock = std::chrono::steady_clock;

  DelayingRelay(int serverPort, Clock::duration roundTrip) {
    if (!listener_.listenOn(port_)) throw std::runtime_error{"the relay cannot listen"};
    acceptor_ = std::thread{[this, serverPort, roundTrip] {
      while (!isStopping_) links_.emplace_back(listener_, serverPort, roundTrip / 2, isStopping_);
    }};
  }
  DelayingRelay(const DelayingRelay&) = delete;
  DelayingRelay& operator=(const DelayingRelay&) = delete;
  ~DelayingRelay() {
    isStopping_ = true;
    Socket{}.connectTo(port_);  // ends the wait for a client
    acceptor_.join();
  }

  [[nodiscard]] std::string address() const { return "127.0.0.1:" + std::to_string(port_); }
  [[nodiscard]] std::string url() const { return "redis://" + address(); }

 private:
  /// One direction. Reading goes on while earlier bytes wait, so that delays overlap as they do on a wire.
  class Lane {
   public:
    Lane(const Socket& from, const Socket& to, Clock::duration delay)
        : reader_{[this, &from, delay] { read(from, delay); }}, writer_{[this, &to] { write(to); }} {}
    Lane(const Lane&) = delete;
    Lane& operator=(const Lane&) = delete;
    ~Lane() {
      reader_.join();
      writer_.join();
    }

   private:
    void read(const Socket& from, Clock::duration delay) {
      for (bool isOpen = true; isOpen;) {
        std::string bytes = from.read();
        isOpen = !bytes.empty();
        const std::lock_guard lock{mutex_};
        queue_.emplace_back(Clock::now() + delay, std::move(bytes));
        queued_.notify_one();
      }
    }

    void write(const Socket& to) {
      while (true) {
        std::unique_lock lock{mutex_};
        queued_.wait(lock, [this] { return !queue_.empty(); });
        const auto [due, bytes] = std::move(queue_.front());
        queue_.pop_front();
        lock.unlock();
        std::this_thread::sleep_until(due);
        if (bytes.empty()) return to.hangUp();
        to.write(bytes);
      }
    }

    std::mutex mutex_;
    std::condition_variable queued_;
    std::deque<std::pair<Clock::time_point, std::string>> queue_;  // no bytes stand for the end of the stream
    std::thread reader_;
    std::thread writer_;
  };

  class Link {
   public:
    Link(const Socket& listener, int serverPort, Clock::duration delay, const std::atomic<bool>& isStopping)
        : client_{listener.accepted()} {
      if (isStopping || !client_.isOpen() || !server_.connectTo(serverPort)) {
        client_.hangUp();
        return;
      }
      client_.tuneForRelaying();
      server_.tuneForRelaying();
      lanes_.emplace_back(client_, server_, delay);
      lanes_.emplace_back(server_, client_, delay);
    }
    Link(const Link&) = delete;
    Link& operator=(const Link&) = delete;
    ~Link() {
      client_.hangUp();
      server_.hangUp();
    }

   private:
    Socket client_;
    Socket server_;
    std::list<Lane> lanes_;
  };

  int port_ = freePort();
  Socket listener_;
  std::atomic<bool> isStopping_{false};
  std::list<Link> links_;
  std::thread acceptor_;
};
