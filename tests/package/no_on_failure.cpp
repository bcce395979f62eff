// Must not compile, and the first error must name onFailure.

#include <ratekit/redis/options.hpp>

// Overloaded, as the constructors of redis::Limiter are.
void use(const ratekit::redis::Options& options);
void use(int other, const ratekit::redis::Options& options);

int main() { use({.name = "api"}); }
