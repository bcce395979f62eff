# Programs that users run. They are built beside the examples, where the manual has always named them.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

find_package(CLI11 QUIET)
find_package(nlohmann_json QUIET)
if(UNIX AND CLI11_FOUND AND nlohmann_json_FOUND AND TARGET ratekit::config)
  ratekit_program(ratekit_replay replay/main.cpp LINK CLI11::CLI11 nlohmann_json::nlohmann_json ratekit::config)
  if(RATEKIT_INSTALL)
    install(TARGETS ratekit_replay OPTIONAL)  # the headers can be installed without a build
  endif()
else()
  ratekit_skip("ratekit_replay" "CLI11, nlohmann_json, toml++ or POSIX")
endif()
