# Fails unless each public header, compiled as C++17, says first that it needs C++20.

cmake_minimum_required(VERSION 3.21)

function(first_error result header)
  execute_process(COMMAND ${compiler} -std=c++17 ${ARGN} -Wfatal-errors -I${include} -M -MG -x c++ ${include}/${header}
                  OUTPUT_QUIET ERROR_VARIABLE errors)
  string(REGEX MATCH "error: [^\n]*" first "${errors}")
  set(${result} "${first}" PARENT_SCOPE)
endfunction()

file(GLOB_RECURSE headers RELATIVE ${include} ${include}/*.hpp)
list(FILTER headers EXCLUDE REGEX /detail/)
foreach(header IN LISTS headers)
  first_error(error ${header})
  if(NOT error MATCHES "needs C[+][+]20")
    message(SEND_ERROR "as C++17, the first error of ${header} is \"${error}\"")
  endif()

  # Preprocessing does not show the errors of code that comes before version.hpp, so there must be none.
  set(next ${header})
  while(next)
    set(innermost ${next})
    file(STRINGS ${include}/${innermost} next REGEX "^#include <ratekit/" LIMIT_COUNT 1)
    list(TRANSFORM next REPLACE "#include <(.*)>.*" "\\1")
  endwhile()
  if(NOT innermost STREQUAL ratekit/version.hpp)
    message(SEND_ERROR "${header} starts with the code of ${innermost}, which must include ratekit/version.hpp")
  endif()
endforeach()

# MSVC gives its standard in _MSVC_LANG.
first_error(old ratekit/version.hpp -D_MSVC_LANG=201703L)
first_error(new ratekit/version.hpp -D_MSVC_LANG=202002L)
if(NOT old OR new)
  message(SEND_ERROR "version.hpp does not go by _MSVC_LANG")
endif()
