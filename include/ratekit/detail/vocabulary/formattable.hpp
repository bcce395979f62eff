#pragma once

// Makes `Decision`, `Policy` and `Rate` known to std::format, and to {fmt} 10 or later. All here is a template, so a
// program pays only when it formats one, and a formatter that it has written itself takes precedence.

#include <concepts>
#include <string>
#include <string_view>
#include <version>

#include <ratekit/version.hpp>

// libc++ has std::format from version 17, but says so only from 19.
#if defined(__cpp_lib_format) || (defined(_LIBCPP_VERSION) && _LIBCPP_VERSION >= 170000)
#define RATEKIT_DETAIL_HAS_FORMAT
#include <format>  // <chrono> needs it too, so it adds little
#endif

namespace ratekit {

struct Decision;
class Policy;
class Rate;

namespace detail {
template <class T>
concept Formattable = std::same_as<T, Decision> || std::same_as<T, Policy> || std::same_as<T, Rate>;
}  // namespace detail

/// The hook that {fmt} looks for.
template <detail::Formattable T>
std::string format_as(const T& value) {  // NOLINT(readability-identifier-naming)
  return value.toString();
}

}  // namespace ratekit

#ifdef RATEKIT_DETAIL_HAS_FORMAT
template <ratekit::detail::Formattable T, std::same_as<char> Char>
struct std::formatter<T, Char> : std::formatter<std::string_view, Char> {
  template <class Context>
  typename Context::iterator format(const T& value, Context& context) const {
    return std::formatter<std::string_view, Char>::format(value.toString(), context);
  }
};
#endif
