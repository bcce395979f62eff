#pragma once

#include <functional>
#include <string>

#include <ratekit/http/middleware.hpp>

#include "catch.hpp"

// What every adapter must tell the rules about a request's host and the spelling of its path.

/// Refuses all on closed.example, but for /health, /static/* and the office.
inline http::Middleware hostRules() {
  return http::Middleware{
      {{.name = "office", .limiter = Policy::unlimited(), .when = {{"X-Client", "ops"}}, .group = "site"},
       {.name = "closed",
        .limiter = Policy::tokenBucket(0),
        .exempt = [](const http::Request& request) { return request.host == "Closed.Example:1"; },
        .exceptPaths = {"/health", "/static/*"},
        .host = "closed.example",
        .group = "site"}}};
}

/// `isAdmitted(target, header lines)` sends a GET.
inline void checkHostsAndWaysOut(const std::function<bool(const std::string&, const std::string&)>& isAdmitted) {
  const std::string closed = "Host: closed.example\r\n";
  const std::string open = "Host: open.example\r\n";
  CHECK(isAdmitted("/", open));
  CHECK_FALSE(isAdmitted("/", closed));
  CHECK_FALSE(isAdmitted("/", "host: CLOSED.example.:8080\r\n"));
  CHECK_FALSE(isAdmitted("/", ""));
  CHECK_FALSE(isAdmitted("http://closed.example/a", open));
  CHECK_FALSE(isAdmitted("http://open.example@closed.example/a", open));
  CHECK_FALSE(isAdmitted("/a?b=http://open.example/", closed));
  CHECK(isAdmitted("http://open.example:80/a", closed));
  CHECK(isAdmitted("/", "Host: Closed.Example:1\r\n"));  // a rule's own function sees it as it was sent

  CHECK(isAdmitted("/", closed + "x-client: ops\r\n"));
  CHECK_FALSE(isAdmitted("/", closed + "X-Client: OPS\r\n"));

  for (const char* target : {"/health", "/health?a=%2F;b", "/%68ealth", "/static/a%20b.css"}) {
    CAPTURE(target);
    CHECK(isAdmitted(target, closed));
  }
  for (const char* target : {"/HEALTH", "/static/..;/api/x", "/static/../api", "/static/%2e%2e/api", "/static%2Fa",
                             "/static/a%2fb", "/static/a%5Cb", "/static/%252e%252e/api", "/health%00"}) {
    CAPTURE(target);
    CHECK_FALSE(isAdmitted(target, closed));
  }
}
