#pragma once

#include <string>
#include <string_view>

#include <ratekit/detail/vocabulary/percent.hpp>
#include <ratekit/http/request.hpp>

namespace ratekit::http::detail {

/// The first value of a cookie, or nothing. Frameworks take off quotes and decode, so those spellings are one value.
inline std::string cookieValue(const Request& request, std::string_view name) {
  for (const HeaderView& header : request.headers) {  // HTTP/2 may send each cookie in a header of its own
    for (std::string_view list = equalsIgnoringCase(header.name, "cookie") ? header.value : ""; !list.empty();) {
      std::string_view value = takeUntil(list, ';');
      if (value.find('=') == std::string_view::npos || trim(takeUntil(value, '=')) != name) continue;
      value = trim(value);
      if (value.size() >= 2 && value.starts_with('"') && value.ends_with('"'))
        value = value.substr(1, value.size() - 2);
      return percentDecoded(value);
    }
  }
  return {};
}

}  // namespace ratekit::http::detail
