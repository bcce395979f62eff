#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "../support/admin.hpp"
#include "../support/text.hpp"
#include "message.hpp"
#include "target.hpp"

namespace gate {

/// Adds the parameters of a query, or of a form.
inline void addParameters(admin::Request& request, std::string form) {
  std::replace(form.begin(), form.end(), '+', ' ');
  for (std::string_view rest = form; !rest.empty();) {
    std::string_view value = text::takeUntil(rest, '&');
    const std::string_view name = text::takeUntil(value, '=');
    request.parameters.emplace(percentDecoded(name), percentDecoded(value));
  }
}

/// The metrics and the support routes. It blocks while it asks Redis.
inline Outgoing answerOperator(const http::Middleware& limits, const Incoming& incoming) {
  const Target target{toStd(incoming.target())};
  const std::vector<http::HeaderView> headers = headersOf(incoming);
  admin::Request request{.method = toStd(incoming.method_string()), .path = target.path, .headers = headers};
  addParameters(request, std::string{target.query});
  addParameters(request, incoming.body());

  admin::Response page = admin::answer(limits, request);
  return {static_cast<web::status>(page.status), {{"Content-Type", page.contentType}}, std::move(page.body)};
}

}  // namespace gate
