#include "../../tools/replay/line_parser.hpp"
#include "fuzz.hpp"

void fuzz(std::string_view input) {
  replay::LineParser parser;
  while (!input.empty()) {
    const replay::Parsed parsed = parser.parse(text::takeUntil(input, '\n'));
    if (const auto* unreadable = std::get_if<replay::Unreadable>(&parsed)) {
      expect(!unreadable->cause.empty(), "a refusal has a cause");
    }
    const auto* line = std::get_if<replay::LogLine>(&parsed);
    if (line == nullptr) continue;
    expect(replay::isPeer(line->client) || (replay::isHostName(line->client) && !line->assumption.empty()),
           "the client is an address, or the user is told");
    for (const auto& header : line->headers) expect(header.value != "-", "a header that is absent is left out");
    expect(line->status.value_or(200) >= 100 && line->status.value_or(200) <= 599, "the status is one of HTTP's");
    expect(line->duration.value_or(replay::Duration{}).count() >= 0, "a request does not end before it starts");
    expect(std::chrono::abs(line->time.time_since_epoch()).count() < INT64_MAX / 1000,
           "the time fits 64 bits of nanoseconds");
  }
}
