#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/http/message.hpp>

#include <ratekit/detail/http/clients.hpp>
#include <ratekit/detail/http/host.hpp>
#include <ratekit/detail/http/path.hpp>

namespace ratekit::http::detail {

template <class Endpoint>
concept UnixEndpoint = requires(const Endpoint& endpoint) {
  endpoint.path();
};

/// The other end of a TCP or unix socket, as `Request::peer` takes it.
template <class Socket>
std::string peerOf(const Socket& socket) {
  boost::system::error_code disconnected;
  if constexpr (UnixEndpoint<decltype(socket.remote_endpoint(disconnected))>) {
    return std::string{unixPeer};
  } else {
    return socket.remote_endpoint(disconnected).address().to_string();
  }
}

/// Returns `use(request)`, since a `Request` refers to strings that live only as long as this call.
template <class Fields, class Socket, class Use>
auto withRequest(const boost::beast::http::request_header<Fields>& header, const Socket& socket, Use use) {
  const auto view = [](boost::beast::string_view text) { return std::string_view{text.data(), text.size()}; };
  std::vector<HeaderView> headers;
  for (const auto& field : header) headers.push_back({view(field.name_string()), view(field.value())});
  const std::string_view method = view(header.method_string());
  const std::string_view target = view(header.target());
  const std::string_view encodedPath = pathOfTarget(target);
  return use(Request{method, percentDecoded(encodedPath), peerOf(socket), headers, encodedPath, queryOfTarget(target),
                     hostAsSent(method, target, headers)});
}

}  // namespace ratekit::http::detail
