#pragma once

// The functions of asio.hpp, for standalone Asio and without Boost. Link ratekit::standalone_asio.

#ifdef RATEKIT_USES_BOOST_ASIO
#error "ratekit: one source file cannot use ratekit with both Boost.Asio and standalone Asio; split the file"
#else
#define RATEKIT_USES_STANDALONE_ASIO
#endif

#include <ratekit/asio/acquire.hpp>
#include <ratekit/asio/fair_limiter.hpp>
#include <ratekit/asio/limits.hpp>
#include <ratekit/asio/pacer.hpp>
