#include <array>
#include <deque>
#include <vector>

#include <ratekit/http/pacer.hpp>

#include "fuzz.hpp"

using namespace ratekit;
using namespace std::chrono_literals;

// The input is responses with '~' between them, each of headers with '|' between them.
void fuzz(std::string_view input) {
  const ManualClock clock = ManualClock::autoAdvancing();
  if (input.size() % 2 == 0) clock.set(1'700'000'000s);
  http::Pacer pacer{{.maxWait = 100s}, clock};
  std::deque<http::Pacer::Call> calls;

  while (!input.empty()) {
    std::string_view response = detail::takeUntil(input, '~');
    const std::size_t dice = response.size();
    std::vector<http::HeaderView> headers;
    while (!response.empty()) {
      std::string_view line = detail::takeUntil(response, '|');
      const std::string_view name = detail::takeUntil(line, ':');
      headers.push_back({name, line});
    }
    for (const auto& stated : http::detail::ResponseHeaders{headers, 0}.read().limits) {
      expect(*stated.remaining >= 0 && *stated.remaining <= stated.limit.value_or(detail::maxCount),
             "what remains is within the limit");
      expect(stated.reset.value_or(0) >= 0, "a reset is not in the past");
    }

    if (calls.empty()) {
      calls.push_back(pacer.startFor(100s, dice % 7 * 100));
      expect(static_cast<bool>(calls.back()), "no header stalls a caller beyond maxWait");
    }
    if (http::Pacer::Call call = pacer.tryStart(dice)) calls.push_back(std::move(call));
    if (dice % 3 == 0) std::swap(calls.front(), calls.back());
    clock.advance(dice % 4 * 400ms);
    calls.front().finish(std::array{200, 200, 200, 403, 429}.at(dice % 5), headers);
    calls.pop_front();
  }
}
