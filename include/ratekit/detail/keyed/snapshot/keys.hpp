#pragma once

#include <cstdint>
#include <string>
#include <type_traits>

#include <ratekit/detail/keyed/key_types.hpp>

// The key types that a snapshot can hold, and how it names them.

namespace ratekit::detail::snapshot {

/// An enumeration's underlying type, and any other type itself.
template <class K>
using IntegerOf = typename std::conditional_t<std::is_enum_v<K>, std::underlying_type<K>, std::type_identity<K>>::type;

/// Of any other type nothing is known but `==` and a hash, and its bytes may be padding or addresses.
template <class K>
concept StringIntegerOrEnum = StringKey<K> || NumberKey<IntegerOf<K>>;

inline constexpr std::uint8_t stringKeys = 0;
inline constexpr std::uint8_t signedKeys = 128;  // added to an integer's size in bytes

template <StringIntegerOrEnum K>
inline constexpr std::uint8_t keyTypeOf = StringKey<K> ? stringKeys
                                                       : sizeof(K) + (std::is_signed_v<IntegerOf<K>> ? signedKeys : 0);

inline std::string describeKeyType(std::uint8_t type) {
  if (type == stringKeys) return "string";
  return std::to_string(type % signedKeys * 8).append(type >= signedKeys ? "-bit signed" : "-bit unsigned");
}

}  // namespace ratekit::detail::snapshot
