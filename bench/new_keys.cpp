// ratekit_new_keys KEYS PASSES calls each of so many keys so many times, for bench/report to count instructions.

#include <cstdlib>
#include <string>
#include <vector>

#include <ratekit/keyed_limiter.hpp>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  std::vector<std::string> keys(std::stoul(argv[1]));
  for (std::size_t i = 0; i < keys.size(); ++i) keys[i] = "user:" + std::to_string(1'000'000'000 + i);
  const ratekit::KeyedLimiter<std::string> limiter{ratekit::Policy::parse("100/day")};
  for (int passes = std::stoi(argv[2]); passes > 0; --passes) {
    for (const std::string& key : keys) {
      if (!limiter.consume(key)) return 1;
    }
  }
  std::_Exit(0);  // the end of the table is no part of a call
}
