// What windows.h defines for MSVC must not break a header. MinGW's standard library hides some of it.

#include <bits/stdc++.h>

// NOLINTBEGIN
#define min(a, b) (
#define max(a, b) (
#define near
#define far
#define small char
#define interface struct
// NOLINTEND

#include <ratekit/clock/tsc_clock.hpp>
#include <ratekit/http/middleware.hpp>
#include <ratekit/ratekit.hpp>

int main() {
  return ratekit::http::Middleware{{.limiter = ratekit::Policy::parse("1/s")}}.check({.peer = "::1"}) ? 0 : 1;
}
