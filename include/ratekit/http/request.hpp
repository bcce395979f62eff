#pragma once

#include <span>
#include <string_view>

#include <ratekit/detail/vocabulary/text.hpp>

namespace ratekit::http {

namespace detail {
using namespace ratekit::detail;
}  // namespace detail

struct HeaderView {
  std::string_view name;
  std::string_view value;
};

/// What rules see of a request. It refers to the framework's own strings.
struct Request {
  std::string_view method = "GET";
  std::string_view path = "/";  ///< percent-decoded, without the query
  std::string_view peer{};      ///< the address of the socket's other end, with or without its port; or "unix"
  std::span<const HeaderView> headers{};  ///< those of one name in the order they came
  std::string_view encodedPath{};  ///< `path` as it was sent, if the router splits it into segments before decoding
  std::string_view query{};        ///< what follows the "?", as it was sent
  std::string_view host{};         ///< from the target's authority, or `:authority`; if empty, the header Host is read

  /// The first header of that name, in any case, which is the one frameworks hand to a route. Empty if there is none.
  [[nodiscard]] std::string_view header(std::string_view name) const noexcept {
    for (const HeaderView& candidate : headers) {
      if (detail::equalsIgnoringCase(candidate.name, name)) return detail::trim(candidate.value);
    }
    return {};
  }
};

}  // namespace ratekit::http
