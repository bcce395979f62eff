#pragma once

namespace ratekit::redis::detail {

/// Whether this is the thread on which a `Client` runs its callbacks. While it sleeps, no asynchronous call goes on.
inline bool& isClientThread() noexcept {
  thread_local bool is = false;
  return is;
}

}  // namespace ratekit::redis::detail
