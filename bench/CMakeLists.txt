find_package(benchmark QUIET)
if(NOT benchmark_FOUND)
  ratekit_skip("the benchmarks" "Google Benchmark")
  return()
endif()

ratekit_program(ratekit_limiter_bench limiter_bench.cpp LINK benchmark::benchmark_main)

find_path(FOLLY_INCLUDE_DIR folly/TokenBucket.h)
if(FOLLY_INCLUDE_DIR)
  # Searched last, so that the other libraries in folly's prefix hide none of the system's.
  target_compile_options(ratekit_limiter_bench PRIVATE -idirafter ${FOLLY_INCLUDE_DIR})
  target_compile_definitions(ratekit_limiter_bench PRIVATE RATEKIT_BENCH_FOLLY)
else()
  message(STATUS "ratekit: skipping the comparison with folly; not found: folly/TokenBucket.h")
endif()

find_package(TBB QUIET)
if(TBB_FOUND AND CMAKE_SYSTEM_NAME STREQUAL Linux)
  ratekit_program(ratekit_keyed_bench keyed_bench.cpp LINK benchmark::benchmark_main TBB::tbb)
else()
  ratekit_skip("the keyed benchmark" "TBB or Linux")
endif()

if(TARGET ratekit_redis_server)
  ratekit_program(ratekit_redis_bench redis_bench.cpp LINK benchmark::benchmark_main ratekit_redis_server)
else()
  ratekit_skip("the Redis benchmark" "hiredis or redis-server")
endif()

if(TARGET ratekit_redis_server AND TARGET ratekit::asio)
  ratekit_program(ratekit_growth_bench growth_bench.cpp LINK benchmark::benchmark_main ratekit_redis_server ratekit::asio)
  ratekit_program(ratekit_gateway_bench gateway_bench.cpp LINK benchmark::benchmark_main ratekit_redis_server ratekit::beast)
endif()

if(TARGET ratekit::asio)
  ratekit_program(ratekit_fair_bench fair_bench.cpp LINK benchmark::benchmark_main ratekit::asio)
endif()

if(UNIX)
  ratekit_program(ratekit_http_bench http_bench.cpp LINK benchmark::benchmark_main)
endif()
