#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include <ratekit/http/middleware.hpp>

#include "log.hpp"
#include "message.hpp"
#include "question.hpp"

namespace gate {

/// Refuses a rule that needs the response, which the gate never sees.
inline void requireEnforceable(const http::Rule& rule) {
  const auto refuse = [&rule](const std::string& field) {
    throw std::invalid_argument{"the rule " + text::quote(rule.name) + " has " + field +
                                ", but a gate never sees the response; enforce that rule in the application"};
  };
  if (rule.settles) refuse("settles");
  if (!rule.countStatus.empty()) refuse("count-status");
  if (http::Middleware{rule}.counts().front().inFlight) refuse("in-flight");
}

inline Outgoing responseTo(Proxy proxy, http::Verdict verdict) {
  Outgoing response{.headers = std::move(verdict.headers)};
  if (verdict) {
    response.delay = verdict.delay;
  } else if (proxy == Proxy::Nginx) {
    // auth_request turns any refusal but 401 and 403 into 500, and drops a connection on which a body comes.
    response.status = web::status::forbidden;
    response.headers.push_back({"X-Ratekit-Status", std::to_string(verdict.status)});
  } else {
    response.status = static_cast<web::status>(verdict.status);
    response.headers.push_back({"Content-Type", std::move(verdict.contentType)});
    response.body = std::move(verdict.body);
  }
  return response;
}

/// A proxy that repeats its client's path may ask about /health, and that is a question like any other.
inline bool isHealthCheck(const Incoming& incoming) {
  return Target{toStd(incoming.target())}.path == "/health" && incoming.count("X-Forwarded-Uri") == 0;
}

/// The `Handler` of the port that the proxy asks.
struct ProxyRoutes {
  void operator()(const Incoming& incoming, const Reply& reply) const {
    if (isHealthCheck(incoming)) return reply({});
    try {
      const Question question{incoming, proxy};
      limits.checkAsync(question.request(), [asker = proxy, reply](http::Verdict verdict) {
        reply(responseTo(asker, std::move(verdict)));
      });
    } catch (const BadQuestion& error) {
      const std::string message =
          "cannot answer a question: " + std::string{error.what()} + "; check --proxy and the proxy's configuration";
      warn(message);
      reply(plainText(web::status::bad_request, message + '\n'));
    }
  }

  http::Middleware limits;
  Proxy proxy;
};

}  // namespace gate
