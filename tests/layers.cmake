# Fails if a header includes one from a layer above its own.

cmake_minimum_required(VERSION 3.21)
set(layers
    "detail/vocabulary/|parsed|rate[.]|decision|usage|version|limiter|threading|bucket_options|keyed/|calendar[.]"
    "detail/algorithm/|detail/clock/|clock/|reservation|policy[.]|format"
    "detail/store/|redis/(options|client_options|concurrency_options|transport)"
    "permit[.]"
    "detail/wait/"
    "detail/front/permit_verbs|concurrency_limiter|keyed_concurrency_limiter|adaptive_limiter"
    "detail/front/basic_(limiter|bucket|window)|detail/front/limiter_access|token_bucket|leaky_bucket|fixed_window|sliding_|calendar_window|policy_limiter"
    "fair_limiter|detail/front/http/pacer/|http/(pacer|request)"
    "detail/front/[a-z_]*[.]|keyed_limiter|need|ticket|decide_all|loop_wait|ratekit[.]"
    "redis|asio|standalone_asio"
    "detail/front/http/|http/")

function(layer_of header result)
  set(index 0)
  foreach(layer IN LISTS layers)
    if(header MATCHES "^ratekit/(${layer})")
      set(${result} ${index} PARENT_SCOPE)
      return()
    endif()
    math(EXPR index "${index} + 1")
  endforeach()
  message(FATAL_ERROR "${header} is in no layer")
endfunction()

set(include ${CMAKE_CURRENT_LIST_DIR}/../include)
file(GLOB_RECURSE headers RELATIVE ${include} ${include}/*.hpp)
foreach(header IN LISTS headers)
  layer_of(${header} own)
  file(STRINGS ${include}/${header} lines REGEX "^#include <ratekit/")
  list(TRANSFORM lines REPLACE "#include <(.*)>.*" "\\1")
  foreach(included IN LISTS lines)
    layer_of(${included} other)
    if(other GREATER own)
      message(SEND_ERROR "${header} includes ${included}, which is above it")
    endif()
  endforeach()
endforeach()
