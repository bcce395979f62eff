# The target ratekit_manual compiles every C++ block of the README and the manual. A block is the body of a function; its #include lines go first.

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
list(REMOVE_ITEM pages ${PROJECT_SOURCE_DIR}/docs/guide.md)  # whole programs, which tests/guide builds and runs
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})

set(includes "#include <iostream>\n#include <vector>\n#include <ratekit/ratekit.hpp>\n")
set(functions "")
set(count 0)
foreach(page IN LISTS pages)
  file(READ ${page} text)
  while(text MATCHES "```cpp\r?\n(([^`]|`[^`])*)```(.*)")
    set(block "${CMAKE_MATCH_1}")
    set(text "${CMAKE_MATCH_3}")
    if(block MATCHES "<ratekit/grpc.hpp>" AND NOT TARGET ratekit::grpc)
      continue()
    endif()
    string(REGEX MATCHALL "#include <[^>]*>" lines "${block}")
    list(JOIN lines "\n" lines)
    string(APPEND includes "${lines}\n")
    string(REGEX REPLACE "#include <[^>]*>" "" block "${block}")
    math(EXPR count "${count} + 1")
    string(APPEND functions "// ${page}\nvoid block${count}() {\n${block}}\n")
  endwhile()
endforeach()

set(source ${CMAKE_CURRENT_BINARY_DIR}/ratekit_manual.cpp)
file(WRITE ${source}.new "${includes}using namespace ratekit;\nusing namespace std::chrono_literals;\n"
                         "void serve();\n${functions}")
file(COPY_FILE ${source}.new ${source} ONLY_IF_DIFFERENT)
add_library(ratekit_manual OBJECT EXCLUDE_FROM_ALL ${source})
target_link_libraries(ratekit_manual PRIVATE ${all_components} $<TARGET_NAME_IF_EXISTS:ratekit::grpc>)
target_compile_options(ratekit_manual PRIVATE ${unoptimised})
