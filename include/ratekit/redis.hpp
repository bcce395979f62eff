#pragma once

// Limits shared between processes. Link ratekit::redis, which brings hiredis.

#include <ratekit/ratekit.hpp>
#include <ratekit/redis/client.hpp>
#include <ratekit/redis/concurrency_limiter.hpp>
#include <ratekit/redis/limiter.hpp>
