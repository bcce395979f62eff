#pragma once

#include <array>
#include <cstddef>
#include <stdexcept>
#include <string>
#include <vector>

#include "redis_server.hpp"

inline std::string idOf(RedisServer& node) { return node({"CLUSTER", "MYID"}).text; }

/// Three real primaries on loopback, each with a third of the slots.
struct RedisCluster {
  static constexpr const char* configuration =
      "cluster-enabled yes\ncluster-node-timeout 1000\ncluster-allow-replica-migration no\nrepl-diskless-sync-delay 0";
  std::array<RedisServer, 3> nodes{RedisServer{configuration}, RedisServer{configuration}, RedisServer{configuration}};

  RedisCluster() {
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      std::vector<std::string> command{"CLUSTER", "ADDSLOTS"};
      for (std::size_t slot = 0; slot < ratekit::redis::detail::slotCount; ++slot) {
        if (indexOf(slot) == i) command.push_back(std::to_string(slot));
      }
      nodes[i](command);
      nodes[i]({"CLUSTER", "SET-CONFIG-EPOCH", std::to_string(i + 1)});
    }
    for (RedisServer& node : nodes) add(node);
    for (RedisServer& node : nodes) await(node, "INFO", "cluster_state:ok");
  }

  /// Returns once `newcomer` and all nodes know each other.
  void add(RedisServer& newcomer) {
    for (RedisServer& node : nodes) newcomer({"CLUSTER", "MEET", "127.0.0.1", node.port()});
    for (RedisServer& node : nodes) {
      await(node, "NODES", idOf(newcomer));
      await(newcomer, "NODES", idOf(node));
    }
  }

  /// The owner before any slot was moved.
  RedisServer& firstOwnerOf(std::size_t slot) { return nodes[indexOf(slot)]; }
  RedisServer& neighbourOf(std::size_t slot) { return nodes[(indexOf(slot) + 1) % nodes.size()]; }

 private:
  static std::size_t indexOf(std::size_t slot) { return slot * 3 / ratekit::redis::detail::slotCount; }

  static void await(RedisServer& node, const std::string& subcommand, const std::string& words) {
    if (!eventually([&] { return node.says({"CLUSTER", subcommand}, words); }))
      throw std::runtime_error{"CLUSTER " + subcommand + " never showed " + words};
  }
};
