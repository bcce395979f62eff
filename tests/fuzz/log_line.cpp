#include "../../examples/replay/log_line.hpp"

#include "fuzz.hpp"

void fuzz(std::string_view input) {
  const auto line = replay::parseLogLine(input);
  if (!line) return;
  expect(!line->client.empty() && input.find(line->client) != std::string_view::npos, "the client is from the line");
  expect(line->path == "-" || input.find(line->path) != std::string_view::npos, "the path is from the line");
  const auto seconds = line->time.time_since_epoch().count();
  expect(seconds > -86'400 && seconds < INT64_MAX / 1'000'000'000, "the time fits 64 bits of nanoseconds");
}
