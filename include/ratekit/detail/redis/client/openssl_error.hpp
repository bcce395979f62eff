#pragma once

#include <openssl/err.h>

#include <string>
#include <system_error>

#include <ratekit/version.hpp>

namespace ratekit::redis::detail {

/// Empties this thread's queue of OpenSSL errors, and returns the first, which is the root cause.
inline unsigned long takeOpenSslError() {
  const unsigned long first = ERR_get_error();
  ERR_clear_error();
  return first;
}

inline std::string describeOpenSslError(unsigned long error) {
  if (ERR_SYSTEM_ERROR(error)) return std::generic_category().message(ERR_GET_REASON(error));
  const char* reason = ERR_reason_error_string(error);
  return reason != nullptr ? reason : "OpenSSL gives no reason";
}

}  // namespace ratekit::redis::detail
