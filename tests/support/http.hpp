#pragma once

#include <string>
#include <string_view>

#include <ratekit/http/middleware.hpp>

#include "catch.hpp"
#include "process.hpp"

inline std::string valueOf(const http::Verdict& verdict, std::string_view name) {
  for (const http::Header& header : verdict.headers) {
    if (header.name == name) return header.value;
  }
  return "";
}

inline int admittedOf(const http::Middleware& limits, const http::Request& request, int tries) {
  int admitted = 0;
  while (tries-- > 0) admitted += limits.check(request) ? 1 : 0;
  return admitted;
}

/// The value of one series on a page of metrics, or -1.
inline std::int64_t seriesOf(const std::string& page, const std::string& series) {
  const std::size_t start = page.find('\n' + series + ' ');
  return start == std::string::npos ? -1 : std::stoll(page.substr(start + series.size() + 2));
}

inline std::int64_t requestsOf(const std::string& page, const std::string& rule, const std::string& outcome) {
  return seriesOf(page, "ratekit_requests_total{rule=\"" + rule + "\",outcome=\"" + outcome + "\"}");
}

/// Where Prometheus's own checker is installed.
inline void checkWithPromtool([[maybe_unused]] const std::string& page) {
#ifdef RATEKIT_PROMTOOL
  const Scratch scratch;
  const Finished run = shell(RATEKIT_PROMTOOL " check metrics 2>&1 <" + scratch.write("page", page));
  CHECK(run.output.empty());
  CHECK(run.status == 0);
#endif
}
