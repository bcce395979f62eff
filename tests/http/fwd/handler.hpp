#pragma once

#include <ratekit/http/middleware_fwd.hpp>

// Defined in a translation unit that sees no other header of ratekit's.

namespace handler {

ratekit::http::Verdict check(const ratekit::http::Middleware& middleware);
ratekit::http::Verdict admitByCopy(const ratekit::http::Middleware& middleware);
void finish(const ratekit::http::Verdict& verdict, int status);
bool settle(const ratekit::http::Verdict& verdict, std::string_view rule, int cost);
bool isSettled(const ratekit::http::Verdict& verdict, std::string_view rule);

}  // namespace handler
