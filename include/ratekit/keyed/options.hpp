#pragma once

#include <cstddef>
#include <cstdint>

#include <ratekit/version.hpp>

namespace ratekit {

/// What a keyed limiter does with a new key when it holds `maxKeys` that are all in use.
enum class WhenFull : std::uint8_t {
  Evict,   ///< forget a key that has used at most half its limit; without one, refuse
  Refuse,  ///< answer `TableFull`
};

struct KeyedOptions {
  std::size_t maxKeys = 1'000'000;
  WhenFull whenFull = WhenFull::Evict;
};

}  // namespace ratekit
