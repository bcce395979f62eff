#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/http/message.hpp>

#include <ratekit/detail/front/http/route.hpp>

namespace ratekit::http::detail {

/// Returns `use(request)`.
template <class Fields, class Socket, class Use>
auto withRequest(const boost::beast::http::request_header<Fields>& header, const Socket& socket, Use use) {
  const auto view = [](boost::beast::string_view text) { return std::string_view{text.data(), text.size()}; };
  std::vector<HeaderView> headers;
  for (const auto& field : header) headers.push_back({view(field.name_string()), view(field.value())});
  boost::system::error_code gone;
  const std::string peer = socket.remote_endpoint(gone).address().to_string();
  return use(Request{view(header.method_string()), pathOfTarget(view(header.target())), peer, headers});
}

}  // namespace ratekit::http::detail
