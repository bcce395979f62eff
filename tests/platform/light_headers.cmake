# Fails if a single limiter's header pulls in something heavy.
foreach(header atomic_bucket token_bucket leaky_bucket fixed_window sliding_log sliding_counter)
  execute_process(COMMAND ${compiler} -std=c++20 -I${include} -M -x c++ ${include}/ratekit/${header}.hpp
                  OUTPUT_VARIABLE files COMMAND_ERROR_IS_FATAL ANY)
  if(files MATCHES "/(random|regex|unordered_map|unordered_set|hashtable.h|windows.h)[ \n]")
    message(FATAL_ERROR "${header}.hpp includes ${CMAKE_MATCH_1}")
  endif()
endforeach()

execute_process(COMMAND ${compiler} -std=c++20 -I${include} -M -x c++ ${include}/ratekit/atomic_bucket.hpp
                OUTPUT_VARIABLE files COMMAND_ERROR_IS_FATAL ANY)
if(files MATCHES "(ratekit/detail/(algorithm|clock|store|wait|front|keyed)/[a-z_/]+.hpp|rate_text.hpp|/stop_token)")
  message(FATAL_ERROR "atomic_bucket.hpp includes ${CMAKE_MATCH_1}")
endif()
