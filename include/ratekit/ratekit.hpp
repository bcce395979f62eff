#pragma once

// Everything that needs only the standard library, except clock/tsc_clock.hpp and http/.

#include <ratekit/atomic_bucket.hpp>
#include <ratekit/calendar_window.hpp>
#include <ratekit/clock/any_clock.hpp>
#include <ratekit/clock/manual_clock.hpp>
#include <ratekit/fixed_window.hpp>
#include <ratekit/leaky_bucket.hpp>
#include <ratekit/policy.hpp>
#include <ratekit/policy_limiter.hpp>
#include <ratekit/sliding_counter.hpp>
#include <ratekit/sliding_log.hpp>
#include <ratekit/token_bucket.hpp>

#ifndef RATEKIT_NO_THREADS
#include <ratekit/adaptive_limiter.hpp>
#include <ratekit/concurrency_limiter.hpp>
#include <ratekit/decide_all.hpp>
#include <ratekit/fair_limiter.hpp>
#include <ratekit/keyed_concurrency_limiter.hpp>
#include <ratekit/keyed_limiter.hpp>
#include <ratekit/loop_wait.hpp>
#include <ratekit/ticket.hpp>
#endif
