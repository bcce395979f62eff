#pragma once

#include <vector>

#include <ratekit/http/httplib.hpp>

#include "../../tools/support/admin.hpp"

namespace admin {

/// Serves the routes of tools/support/admin.hpp.
inline void addRoutes(httplib::Server& server, const http::Middleware& limits) {
  const auto serve = [limits](const httplib::Request& request, httplib::Response& response) {
    std::vector<http::HeaderView> headers;
    for (const auto& [name, value] : request.headers) headers.push_back({name, value});
    const Response page =
        answer(limits, {request.method, request.path, {request.params.begin(), request.params.end()}, headers});
    response.status = page.status;
    response.set_content(page.body, page.contentType);
  };
  server.Get(".*", serve).Post(".*", serve);
}

}  // namespace admin
