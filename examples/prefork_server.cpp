// A prefork server that limits each client across all its workers, in 256 KB of shared memory and without Redis.
// A worker may be killed at any moment. The parent plays two clients, and then stops the workers. Linux only.

#include <arpa/inet.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <new>
#include <string>

#include <ratekit/atomic_bucket.hpp>

using namespace ratekit;

/// Clients whose hashes collide share a limit, so have many more buckets than clients that are active at once.
class ClientLimits {
 public:
  bool consume(in_addr client) {
    return slots_[(ntohl(client.s_addr) * 2'654'435'769U) >> (32 - bits)].bucket.consume();
  }

 private:
  static constexpr int bits = 12;
  struct Slot {
    AtomicBucket<> bucket{3, perMinute(1)};
  };
  std::array<Slot, 1 << bits> slots_;
};

void require(bool succeeded, const char* call) {
  if (succeeded) return;
  std::perror(call);
  std::exit(1);
}

sockaddr* generic(sockaddr_in& address) { return reinterpret_cast<sockaddr*>(&address); }

/// A socket on a free port of `host`.
int socketAt(const char* host) {
  sockaddr_in address{AF_INET, 0, {inet_addr(host)}, {}};
  const int descriptor = socket(AF_INET, SOCK_STREAM, 0);
  require(bind(descriptor, generic(address), sizeof address) == 0, "bind");
  return descriptor;
}

[[noreturn]] void serve(int listener, ClientLimits& limits) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // do not outlive a parent that fails
  while (true) {
    sockaddr_in client{};
    socklen_t size = sizeof client;
    const int connection = accept(listener, generic(client), &size);
    if (connection < 0) continue;
    const std::string reply = limits.consume(client.sin_addr) ? "ok" : "refused";
    send(connection, reply.data(), reply.size(), MSG_NOSIGNAL);
    close(connection);
  }
}

std::string ask(sockaddr_in server, const char* from) {
  const int connection = socketAt(from);
  require(connect(connection, generic(server), sizeof server) == 0, "connect");
  std::array<char, 16> reply{};
  require(recv(connection, reply.data(), reply.size() - 1, MSG_WAITALL) > 0, "recv");
  close(connection);
  return reply.data();
}

int main() {
  void* memory = mmap(nullptr, sizeof(ClientLimits), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  require(memory != MAP_FAILED, "mmap");
  ClientLimits& limits = *new (memory) ClientLimits;

  const int listener = socketAt("127.0.0.1");
  sockaddr_in server{};
  socklen_t size = sizeof server;
  require(listen(listener, SOMAXCONN) == 0 && getsockname(listener, generic(server), &size) == 0, "listen");

  std::array<pid_t, 4> workers{};
  for (pid_t& worker : workers) {
    worker = fork();
    require(worker >= 0, "fork");
    if (worker == 0) serve(listener, limits);
  }

  for (const char* client : {"127.0.0.2", "127.0.0.3"}) {
    std::cout << client << ':';
    for (int request = 0; request < 5; ++request) std::cout << ' ' << ask(server, client);
    std::cout << '\n';
  }

  for (const pid_t worker : workers) {
    kill(worker, SIGTERM);
    waitpid(worker, nullptr, 0);
  }
}
