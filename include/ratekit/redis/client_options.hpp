#pragma once

#include <functional>
#include <string>

#include <ratekit/version.hpp>

namespace ratekit::redis {

struct Credentials {
  std::string user{};  ///< if empty, the URL's
  std::string password{};
};

struct ClientOptions {
  /// Gives the present login, for a password that changes. It is called for each new connection, on threads of the
  /// client, maybe on several at once, and never after the client's end. If it throws, that connection fails.
  std::function<Credentials()> credentials{};
  /// The same for the sentinels, which have a login of their own.
  std::function<Credentials()> sentinelCredentials{};
};

}  // namespace ratekit::redis
