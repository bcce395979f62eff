#pragma once

#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include <ratekit/http/httplib.hpp>

// The routes for whoever runs the server. They ask for no password, so they get a port of their own.

namespace admin {

using namespace ratekit;

/// The client is named by `rule` and `api-key`, or by a request like its own: `method`, `path`, `query` and `address`,
/// with the headers of this one.
inline http::ClientLimits clientOf(const http::Middleware& limits, const httplib::Request& request) {
  const auto value = [&request](const char* name) { return request.get_param_value(name); };
  if (request.has_param("api-key")) return limits.clientByApiKey(value("rule"), value("api-key"));
  if (!request.has_param("path")) throw std::invalid_argument{"name the client by rule and api-key, or give a path"};
  if (request.has_param("address") && !http::addressKey(value("address"))) {
    throw std::invalid_argument{"the address is not one such as 203.0.113.7"};
  }
  std::vector<http::HeaderView> headers;
  for (const auto& [name, text] : request.headers) headers.push_back({name, text});
  return limits.client({.method = request.has_param("method") ? value("method") : "GET",
                        .path = value("path"),
                        .peer = value("address"),
                        .headers = headers,
                        .query = value("query")});
}

inline std::string describe(const http::ClientLimits& client) {
  std::ostringstream page;
  for (const http::LimitStatus& status : client.peek()) {
    page << status.rule << ": " << status.available << " available" << (status.blocked ? ", blocked" : "")
         << (status.shadow ? ", in shadow" : "") << (status.shared ? ", shared with others" : "")
         << "; the next request: " << status.decision << '\n';
  }
  return page.tellp() > 0 ? page.str() : "no rule applies\n";
}

inline void addRoutes(httplib::Server& server, const http::Middleware& limits) {
  server.Get("/metrics", [limits](const httplib::Request& /*request*/, httplib::Response& response) {
    response.set_content(limits.metrics(), "text/plain; version=0.0.4");
  });

  const auto answer = [limits](const httplib::Request& request, httplib::Response& response) {
    try {
      const http::ClientLimits client = clientOf(limits, request);
      bool isDone = true;
      if (request.path == "/client/reset") isDone = client.reset() > 0;
      // A span is written like a rate's period: "10min" or "2 h".
      if (request.path == "/client/block")
        isDone = client.blockFor(Rate::parse("1/" + request.get_param_value("for")).period()) > 0;
      response.status = isDone ? 200 : 409;
      response.set_content((isDone ? "" : "nothing was changed\n") + describe(client), "text/plain");
    } catch (const std::invalid_argument& error) {
      response.status = 400;
      response.set_content(error.what() + std::string{"\n"}, "text/plain");
    }
  };
  server.Get("/client", answer);
  server.Post("/client/(reset|block)", answer);
}

}  // namespace admin
