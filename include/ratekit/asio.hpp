#pragma once

// Limits in any store without blocking a thread, for Boost.Asio 1.77 or later. Link ratekit::asio.
// With RATEKIT_STANDALONE_ASIO defined, this is standalone_asio.hpp.
//
// Each function completes with an `error_code` first: `operation_aborted` if it was cancelled, which costs nothing.
// A limiter in memory must outlive the operation, even one that its context abandons.

#if defined(RATEKIT_USES_STANDALONE_ASIO) && !defined(RATEKIT_STANDALONE_ASIO)
#error "ratekit: one source file cannot use ratekit with both Boost.Asio and standalone Asio; split the file"
#endif

#include <ratekit/asio/acquire.hpp>
#include <ratekit/asio/fair_limiter.hpp>
#include <ratekit/asio/limits.hpp>
#include <ratekit/asio/pacer.hpp>
