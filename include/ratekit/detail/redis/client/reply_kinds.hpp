#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include <ratekit/redis/transport.hpp>

// What a reply says about the server that gave it. After each of these, the command has changed nothing.

namespace ratekit::redis::detail {

inline bool wasNotSent(const Reply& reply) noexcept { return reply.type == Reply::Type::Failure && !reply.mayHaveRun; }

/// A server at `maxclients` writes this to a new connection, and closes it without reading.
inline bool isServerFull(const Reply& reply) noexcept {
  return reply.type == Reply::Type::Error && reply.text.starts_with("ERR max number of clients");
}

/// What a former primary answers: it is a replica now, or its replicas have left it for another.
inline bool refusesWrites(const Reply& reply) {
  if (reply.type != Reply::Type::Error) return false;
  constexpr std::array<std::string_view, 3> codes{"READONLY", "MASTERDOWN", "NOREPLICAS"};
  return std::any_of(codes.begin(), codes.end(), [&](std::string_view code) {
    // Before version 7, Redis puts an error from inside a script at the end of a general one.
    return reply.isError(code) ||
           (reply.isError("ERR") && reply.text.find(std::string{": -"}.append(code) + ' ') != std::string::npos);
  });
}

inline bool isRedirection(const Reply& reply) noexcept { return reply.isError("MOVED") || reply.isError("ASK"); }

inline bool isFromCluster(const Reply& reply) noexcept {
  return isRedirection(reply) || reply.isError("CROSSSLOT") || reply.isError("TRYAGAIN") ||
         reply.isError("CLUSTERDOWN");
}

}  // namespace ratekit::redis::detail
