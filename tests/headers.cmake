# The target ratekit_headers compiles each public header by itself. They include all the others.

file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/include/*.hpp)
list(FILTER headers EXCLUDE REGEX /detail/)
if(NOT TARGET ratekit::standalone_asio)
  list(REMOVE_ITEM headers ratekit/standalone_asio.hpp)
endif()
add_library(ratekit_headers OBJECT EXCLUDE_FROM_ALL)
foreach(header IN LISTS headers)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/ratekit_headers/${header}.cpp)
  file(CONFIGURE OUTPUT ${source} CONTENT "#include <${header}>\n")
  target_sources(ratekit_headers PRIVATE ${source})
endforeach()
set_target_properties(ratekit_headers PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(ratekit_headers PRIVATE ${all_components})
if(TARGET ratekit::standalone_asio)
  target_link_libraries(ratekit_headers PRIVATE ratekit::standalone_asio)
  # It cannot share a source file with the headers for Boost.Asio.
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/ratekit_headers/ratekit/standalone_asio.hpp.cpp
                              PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()
target_compile_options(ratekit_headers PRIVATE ${ratekit_warnings})
