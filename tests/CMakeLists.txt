find_package(Catch2 QUIET)
if(NOT Catch2_FOUND)
  ratekit_skip("the tests" "Catch2 2.13 or 3")
  return()
endif()

if(Catch2_VERSION VERSION_GREATER_EQUAL 3)
  set(catch_main Catch2::Catch2WithMain)
else()
  set(catch_main ratekit_catch2_main)
  add_library(${catch_main} STATIC support/catch2_main.cpp)
  target_link_libraries(${catch_main} PUBLIC Catch2::Catch2)
  target_compile_features(${catch_main} PUBLIC cxx_std_20)
endif()

if(NOT MSVC)
  set(unoptimised -O0)  # test code takes far longer to optimise than to run
endif()

# ratekit_test(<name> <source>... [THREADS] [LINK <library>...])
# Each has the label "unit", and with THREADS also "threads". The target ratekit_<label>_tests builds those of a label.
add_custom_target(ratekit_unit_tests)
add_custom_target(ratekit_threads_tests)
function(ratekit_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg THREADS "" LINK)
  set(target ratekit_${name}_test)
  ratekit_program(${target} ${arg_UNPARSED_ARGUMENTS} LINK ${catch_main} ${arg_LINK})
  target_include_directories(${target} PRIVATE .)
  target_compile_definitions(${target} PRIVATE RATEKIT_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
  target_compile_options(${target} PRIVATE ${unoptimised})
  set_target_properties(${target} PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
  set(labels unit)
  if(arg_THREADS)
    list(APPEND labels threads)
  endif()
  foreach(label IN LISTS labels)
    add_dependencies(ratekit_${label}_tests ${target})
  endforeach()
  add_test(NAME ${name} COMMAND ${target})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 LABELS "${labels}")
endfunction()

ratekit_test(exact algorithm/known_faults_test.cpp algorithm/model_test.cpp algorithm/recorded_test.cpp rate_test.cpp)
ratekit_test(core THREADS clock/clock_test.cpp reservation_test.cpp store/limiter_test.cpp store/threads_test.cpp
             wait/wait_test.cpp)
ratekit_test(keyed THREADS group/decide_all_test.cpp group/wait_all_test.cpp keyed/keyed_limiter_test.cpp policy_test.cpp)
if(NOT WIN32)  # it has no aligned_alloc
  ratekit_test(memory keyed/population_test.cpp store/memory_test.cpp support/allocations.cpp)
endif()

if(TARGET ratekit_redis_server)
  ratekit_test(redis THREADS redis/client_test.cpp redis/failure_test.cpp redis/limiter_test.cpp redis/topology_test.cpp
               redis/twin_test.cpp LINK ratekit_redis_server)
else()
  ratekit_skip("the Redis tests" "hiredis or redis-server")
endif()

find_program(RATEKIT_CURL curl)
if(TARGET ratekit_api_server AND TARGET ratekit_redis_server AND RATEKIT_CURL)
  ratekit_test(http THREADS http/api_server_test.cpp http/clients_test.cpp http/httplib_test.cpp http/middleware_test.cpp
               LINK ratekit::httplib ratekit_redis_server)
  target_compile_definitions(ratekit_http_test PRIVATE RATEKIT_API_SERVER="$<TARGET_FILE:ratekit_api_server>")
  add_dependencies(ratekit_http_test ratekit_api_server)
else()
  ratekit_skip("the HTTP tests" "ratekit_api_server, redis-server or curl")
endif()

if(UNIX AND TARGET ratekit::beast AND RATEKIT_CURL)
  ratekit_test(asio THREADS asio_test.cpp http/beast_test.cpp LINK ratekit::beast)
else()
  ratekit_skip("the Asio and Beast tests" "Boost 1.77 or curl")
endif()

if(TARGET ratekit_replay)
  find_package(nlohmann_json REQUIRED)
  ratekit_test(replay replay/replay_test.cpp LINK nlohmann_json::nlohmann_json)
  target_compile_definitions(ratekit_replay_test PRIVATE RATEKIT_REPLAY="$<TARGET_FILE:ratekit_replay>")
  add_dependencies(ratekit_replay_test ratekit_replay)
endif()

if(NOT MSVC)
  ratekit_program(ratekit_bare_bucket platform/bare_bucket.cpp)
  target_compile_options(ratekit_bare_bucket PRIVATE -DRATEKIT_NO_THREADS -fno-exceptions -fno-rtti)
  add_test(NAME bare_bucket COMMAND ratekit_bare_bucket)
  add_test(NAME light_headers
           COMMAND ${CMAKE_COMMAND} -Dcompiler=${CMAKE_CXX_COMPILER} -Dinclude=${PROJECT_SOURCE_DIR}/include
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/platform/light_headers.cmake)
endif()

add_test(NAME layers COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/layers.cmake)

if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_SYSTEM_NAME STREQUAL Linux)
  add_subdirectory(fuzz EXCLUDE_FROM_ALL)
endif()

if(TARGET ratekit::redis AND TARGET ratekit::httplib AND TARGET ratekit::beast)
  set(all_components ratekit::redis ratekit::httplib ratekit::beast)
  # tests/package/run and tests/platform/run build these. Here they are only made known to clang-tidy.
  add_library(ratekit_outside OBJECT EXCLUDE_FROM_ALL package/consumer/main.cpp package/consumer/second_unit.cpp
              package/consumer/components.cpp platform/bad_setting.cpp platform/windows_macros.cpp)
  target_link_libraries(ratekit_outside PRIVATE ${all_components})
  set_target_properties(ratekit_outside PROPERTIES UNITY_BUILD_BATCH_SIZE 1)
  include(headers.cmake)
  include(manual.cmake)
else()
  ratekit_skip("the checks of each header and of the manual" "hiredis, cpp-httplib or Boost 1.77")
endif()
