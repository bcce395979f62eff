# gRPC is slow to compile and large to install, so even RATEKIT_STRICT does without it.
if(TARGET ratekit::grpc)
  find_package(Protobuf QUIET)
  find_program(RATEKIT_PROTOC protoc)
endif()
if(NOT TARGET ratekit::grpc OR NOT TARGET protobuf::libprotobuf OR NOT RATEKIT_PROTOC OR NOT RATEKIT_GRPC_PLUGIN)
  message(STATUS "ratekit: skipping ratekit_grpc_server and its test; not found: gRPC 1.51, Protobuf or their compilers")
  return()
endif()

# Generated now and not in the build, so that clang-tidy finds the headers in a folder that is only configured.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS echo.proto)
foreach(input IN ITEMS ${CMAKE_CURRENT_SOURCE_DIR}/echo.proto ${RATEKIT_PROTOC} ${RATEKIT_GRPC_PLUGIN})
  if(${input} IS_NEWER_THAN ${generated}/echo.grpc.pb.h)
    file(MAKE_DIRECTORY ${generated})
    execute_process(COMMAND ${RATEKIT_PROTOC} --cpp_out=${generated} --grpc_out=${generated}
                            --plugin=protoc-gen-grpc=${RATEKIT_GRPC_PLUGIN} echo.proto
                    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} COMMAND_ERROR_IS_FATAL ANY)
  endif()
endforeach()

add_library(ratekit_echo_proto STATIC ${generated}/echo.pb.cc ${generated}/echo.grpc.pb.cc)
target_include_directories(ratekit_echo_proto SYSTEM PUBLIC ${generated})
target_link_libraries(ratekit_echo_proto PUBLIC ratekit::grpc protobuf::libprotobuf)
set_target_properties(ratekit_echo_proto PROPERTIES UNITY_BUILD ON EXPORT_COMPILE_COMMANDS OFF)

ratekit_program(ratekit_grpc_server main.cpp LINK ratekit_echo_proto)
# gRPC brings -pthread, which the precompiled header lacks.
set_target_properties(ratekit_grpc_server PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples
                                                     DISABLE_PRECOMPILE_HEADERS ON)
