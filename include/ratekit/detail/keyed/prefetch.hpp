#pragma once

// Hints that a cache line will soon be needed. Any address will do, valid or not.

namespace ratekit::detail {

#ifdef __GNUC__
inline void prefetchForRead(const void* address) noexcept { __builtin_prefetch(address); }
inline void prefetchForWrite(const void* address) noexcept { __builtin_prefetch(address, 1); }
#else
inline void prefetchForRead(const void* /*address*/) noexcept {}
inline void prefetchForWrite(const void* /*address*/) noexcept {}
#endif

}  // namespace ratekit::detail
