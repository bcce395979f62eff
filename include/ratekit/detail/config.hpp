#pragma once

#include <version>

#if defined(__GNUC__)
#define RATEKIT_DETAIL_INLINE __attribute__((always_inline)) inline
#define RATEKIT_DETAIL_NOINLINE __attribute__((noinline))
#elif defined(_MSC_VER)
#define RATEKIT_DETAIL_INLINE __forceinline
#define RATEKIT_DETAIL_NOINLINE __declspec(noinline)
#else
#define RATEKIT_DETAIL_INLINE inline
#define RATEKIT_DETAIL_NOINLINE
#endif

// libc++ has no std::stop_token before version 20. The overloads that take one are left out there.
#if defined(__cpp_lib_jthread) && !defined(RATEKIT_NO_THREADS)
#define RATEKIT_HAS_STOP_TOKEN 1
#include <stop_token>
#else
#define RATEKIT_HAS_STOP_TOKEN 0
#endif
