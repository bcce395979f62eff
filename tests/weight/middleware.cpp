// What the file that makes a middleware pays.

#include <ratekit/http/middleware.hpp>

int main(int argc, char** argv) {
  const ratekit::http::Middleware middleware{
      ratekit::http::Rule{.limiter = ratekit::Policy::parse(argc > 1 ? argv[1] : "5/s")}};
  return middleware.check({.peer = "203.0.113.7"}).allowed ? 0 : 1;
}
