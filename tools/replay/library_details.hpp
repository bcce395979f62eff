#pragma once

#include <ratekit/detail/http/clients.hpp>
#include <ratekit/detail/http/host.hpp>
#include <ratekit/detail/http/path.hpp>
#include <ratekit/detail/vocabulary/percent.hpp>

// A replay must read a request exactly as the library's own adapters do, so it shares these parts with them. They are
// not public: a program outside this repository should not use them.

namespace replay {

using ratekit::detail::Address;
using ratekit::detail::equalsIgnoringCase;
using ratekit::detail::isOneOf;
using ratekit::detail::percentDecoded;
using ratekit::http::detail::Clients;
using ratekit::http::detail::hostAsSent;
using ratekit::http::detail::normalHost;
using ratekit::http::detail::pathOfTarget;
using ratekit::http::detail::queryOfTarget;
using ratekit::http::detail::Sender;
using ratekit::http::detail::withoutOrigin;

}  // namespace replay
