// What each file pays that only asks a middleware which is made elsewhere.

#include <ratekit/http/middleware_fwd.hpp>

int handle(const ratekit::http::Middleware& middleware, const ratekit::http::Request& request) {
  const ratekit::http::Verdict verdict = middleware.check(request);
  verdict.finish(verdict.status);
  return verdict.status;
}
