// Paces packets by their own timestamps: the limiter never reads a real clock, and takes no lock.

#include <array>
#include <functional>
#include <iostream>

#include <ratekit/token_bucket.hpp>

using namespace ratekit;
using namespace std::chrono_literals;

struct Packet {
  std::chrono::microseconds arrival;
  int bytes;
};

/// Shows the arrival time of the packet in hand.
struct PacketClock {
  std::chrono::microseconds time{};
  [[nodiscard]] std::chrono::sys_time<std::chrono::microseconds> now() const { return std::chrono::sys_days{} + time; }
};

int main() {
  PacketClock clock;
  TokenBucket<std::reference_wrapper<PacketClock>, Unsynchronized> link{1500, Rate::parse("1MB/s"), std::ref(clock)};

  const std::array<Packet, 5> packets{{{0us, 1500}, {10us, 1500}, {20us, 500}, {30us, 1500}, {5000us, 1500}}};
  for (const Packet& packet : packets) {
    clock.time = packet.arrival;
    std::cout << packet.bytes << " bytes at " << packet.arrival.count() << " us: ";
    if (const Reservation slot = link.reserve(packet.bytes, 2ms)) {
      std::cout << "send at " << (packet.arrival + slot.delay()) / 1us << " us\n";
    } else {
      std::cout << "dropped\n";
    }
  }
}
