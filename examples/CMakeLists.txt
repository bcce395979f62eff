foreach(example quickstart testing_your_class job_queue throttled_copy packet_pacer)
  ratekit_program(ratekit_${example} ${example}.cpp)
endforeach()
