// Catch2 2 has no library of its own on every system, so its runner is built here.
#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
