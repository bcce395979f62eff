# Named as an example and without a label, so that it is built and run once: not by tests/run, nor under each sanitizer.
find_package(Catch2 QUIET)
if(NOT Catch2_FOUND OR NOT TARGET ratekit_redis_server)
  ratekit_skip("the gRPC test" "Catch2, hiredis or redis-server")
  return()
endif()

ratekit_program(ratekit_grpc_test grpc_test.cpp LINK ratekit_echo_proto ratekit_redis_server
                $<IF:$<TARGET_EXISTS:ratekit_catch2_main>,ratekit_catch2_main,Catch2::Catch2WithMain>)
target_compile_options(ratekit_grpc_test PRIVATE -O0)
set_target_properties(ratekit_grpc_test PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
target_compile_definitions(ratekit_grpc_test PRIVATE RATEKIT_GRPC_SERVER="$<TARGET_FILE:ratekit_grpc_server>")
add_dependencies(ratekit_grpc_test ratekit_grpc_server)
add_test(NAME example_grpc COMMAND ratekit_grpc_test)
set_tests_properties(example_grpc PROPERTIES TIMEOUT 300)
