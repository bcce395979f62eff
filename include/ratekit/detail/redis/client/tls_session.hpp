#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace ratekit::redis::detail {

/// The TLS of one connection, as a function of bytes: it does no I/O. Abstract, so that only those who use TLS need
/// OpenSSL. Thread-safe. Each function that can fail returns the error, or nothing.
class TlsSession {
 public:
  virtual ~TlsSession() = default;

  /// Takes the server's bytes, and appends the answer to `toServer`. The first call takes none.
  virtual std::string shakeHands(std::string_view fromServer, std::string& toServer) = 0;
  [[nodiscard]] virtual bool isEstablished() const = 0;

  virtual std::string encrypt(std::string_view plain, std::string& toServer) = 0;
  /// Appends all that can be decrypted so far, so that polling the socket misses nothing.
  virtual std::string decrypt(std::string_view fromServer, std::string& plain) = 0;
};

/// Makes a session that accepts only the server `host`, which is a name or an IP address.
using TlsSessionFactory = std::function<std::unique_ptr<TlsSession>(const std::string& host)>;

}  // namespace ratekit::redis::detail
