#pragma once

#include <array>
#include <cstddef>
#include <stdexcept>
#include <string>
#include <vector>

#include <ratekit/redis/tls.hpp>

#include "certificates.hpp"
#include "redis_server.hpp"

/// Signs the certificate of each server that is given no other.
inline Authority& testAuthority() {
  static Authority authority;
  return authority;
}

/// A real server with a TLS port beside its plain one. It uses TLS to reach other servers.
///
///     TlsRedisServer server;
///     redis::Client client{server.tlsUrl(), server.tls()};
class TlsRedisServer : public RedisServer {
 public:
  explicit TlsRedisServer(const std::string& configuration = "", const Identity& identity = testAuthority().issue(),
                          bool sentinel = false)
      : TlsRedisServer{std::to_string(freePort()), configuration, identity, sentinel} {}

  [[nodiscard]] const std::string& tlsPort() const { return tlsPort_; }
  [[nodiscard]] std::string tlsAddress() const { return "127.0.0.1:" + tlsPort_; }
  [[nodiscard]] std::string tlsUrl() const { return "rediss://" + tlsAddress(); }
  /// Settings that trust this server.
  [[nodiscard]] ratekit::redis::Tls tls() const { return {.caFile = caFile_}; }

 private:
  TlsRedisServer(const std::string& port, const std::string& configuration, const Identity& identity, bool sentinel)
      : RedisServer{"tls-port " + port + "\ntls-cert-file " + identity.certificateFile + "\ntls-key-file " +
                        identity.keyFile + "\ntls-ca-cert-file " + identity.caFile +
                        "\ntls-auth-clients no\ntls-replication yes\n" + configuration,
                    sentinel},
        tlsPort_{port},
        caFile_{identity.caFile} {
    // The TLS port opens after the plain one, but before the server answers there.
    (*this)({"PING"});
  }

  std::string tlsPort_;
  std::string caFile_;
};

/// As `RedisCluster`, but its nodes announce their TLS ports. It takes some 2 s to form.
struct TlsRedisCluster {
  static constexpr const char* configuration = "cluster-enabled yes\ntls-cluster yes\ncluster-node-timeout 1000";
  std::array<TlsRedisServer, 3> nodes{TlsRedisServer{configuration}, TlsRedisServer{configuration},
                                      TlsRedisServer{configuration}};

  TlsRedisCluster() {
    constexpr std::size_t slots = ratekit::redis::detail::slotCount;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      std::vector<std::string> command{"CLUSTER", "ADDSLOTS"};
      for (std::size_t slot = i * slots / 3; slot < (i + 1) * slots / 3; ++slot)
        command.push_back(std::to_string(slot));
      nodes[i](command);
      nodes[i]({"CLUSTER", "SET-CONFIG-EPOCH", std::to_string(i + 1)});
    }
    for (std::size_t i = 0; i < nodes.size(); ++i)
      nodes[i]({"CLUSTER", "MEET", "127.0.0.1", nodes[(i + 1) % nodes.size()].tlsPort()});
    for (TlsRedisServer& node : nodes) {
      if (!eventually([&] { return node.says({"CLUSTER", "INFO"}, "cluster_state:ok"); }))
        throw std::runtime_error{"the cluster did not form"};
    }
  }

  [[nodiscard]] std::string tlsUrl() const { return nodes[0].tlsUrl(); }
  [[nodiscard]] ratekit::redis::Tls tls() const { return nodes[0].tls(); }
};
