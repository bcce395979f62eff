# Fails if a header in detail/ reaches a folder that the table in docs/contributing.md does not allow it, directly or
# through public headers.

cmake_minimum_required(VERSION 3.21)
set(include ${CMAKE_CURRENT_LIST_DIR}/../include)

# A row is | `folder/` | its job | the folders that it builds on | ... Those bring along what they build on.
file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/../docs/contributing.md rows REGEX "^[|] `[a-z]+/` [|]")
foreach(row IN LISTS rows)
  string(REGEX MATCH "^[|] `([a-z]+)/` [|][^|]*[|]([^|]*)[|]" matched "${row}")
  if(NOT matched)
    continue()  # the rest of a row that holds a semicolon
  endif()
  set(folder ${CMAKE_MATCH_1})
  string(REGEX MATCHALL "[a-z]+" bases "${CMAKE_MATCH_2}")
  set(allowed_${folder} ${folder})
  foreach(base IN LISTS bases)
    if(NOT DEFINED allowed_${base})
      message(FATAL_ERROR "${folder} builds on ${base}, which is not above it in the table")
    endif()
    list(APPEND allowed_${folder} ${allowed_${base}})
  endforeach()
endforeach()

function(check header folder through)
  file(STRINGS ${include}/${through} lines REGEX "^#include <ratekit/")
  list(TRANSFORM lines REPLACE "#include <(.*)>.*" "\\1")
  foreach(included IN LISTS lines)
    if(NOT included MATCHES "^ratekit/detail/([a-z]+)/")
      check(${header} ${folder} ${included})
    elseif(NOT CMAKE_MATCH_1 IN_LIST allowed_${folder})
      message(SEND_ERROR "${header} reaches ${included}, but ${folder} does not build on that folder")
    endif()
  endforeach()
endfunction()

file(GLOB_RECURSE headers RELATIVE ${include} ${include}/ratekit/detail/*.hpp)
foreach(header IN LISTS headers)
  string(REGEX REPLACE "^ratekit/detail/([a-z]+)/.*" "\\1" folder ${header})
  if(NOT DEFINED allowed_${folder})
    message(FATAL_ERROR "${header} is in no folder of the table")
  endif()
  check(${header} ${folder} ${header})
endforeach()
