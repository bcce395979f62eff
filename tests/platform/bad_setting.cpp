// Without exceptions, this must print the cause and abort.

#include <ratekit/ratekit.hpp>

int main(int argc, char** /*argv*/) { return ratekit::TokenBucket{-argc}.consume() ? 0 : 1; }
