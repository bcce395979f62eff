#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

// Members of a JSON object. One that is missing, or of another type, reads as empty.

namespace replay {

using Json = nlohmann::json;

inline const Json& member(const Json& object, const char* name) {
  static const Json null;
  const auto found = object.find(name);
  return found == object.end() ? null : *found;
}

inline std::string_view stringOf(const Json& value) {
  return value.is_string() ? std::string_view{value.get_ref<const std::string&>()} : std::string_view{};
}

inline std::string_view stringAt(const Json& object, const char* name) { return stringOf(member(object, name)); }

/// -1 if there is none.
inline double numberAt(const Json& object, const char* name) {
  const Json& value = member(object, name);
  return value.is_number() ? value.get<double>() : -1;
}

}  // namespace replay
