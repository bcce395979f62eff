// Draws docs/seam.svg: the five algorithms meet the same burst around the seam of two windows.

#include <iostream>
#include <string>

#include <ratekit/ratekit.hpp>

#include "../tools/support/svg.hpp"

using namespace ratekit;
using namespace std::chrono_literals;

namespace {

constexpr double left = 150;
constexpr double rowHeight = 52;

double xOf(std::chrono::nanoseconds time) { return left + 50 * std::chrono::duration<double>{time - 8s}.count(); }

void drawRow(Svg& svg, const std::string& algorithm, double y) {
  ManualClock clock;
  PolicyLimiter limiter{Policy::parse(algorithm + " 10/10s"), clock};
  svg.text(10, y - 6, algorithm);
  svg.box(left, y, xOf(22s) - left, 1, Svg::guide);
  int admitted = 0;
  for (auto time = 8500ms; time < 11500ms; time += 100ms) {
    clock.set(time);
    const Decision decision = limiter.decide();
    admitted += decision ? 1 : 0;
    decision ? svg.box(xOf(time + decision.delay), y - 20, 3, 20, Svg::admitted)
             : svg.box(xOf(time), y + 1, 3, 10, Svg::refused);
  }
  svg.text(xOf(22s) + 10, y - 6, std::to_string(admitted) + " admitted");
}

}  // namespace

int main() {
  Svg svg{std::cout, 960, 350};
  svg.text(10, 22, "10 per 10 s, and 30 requests from 8.5 s to 11.5 s. Admitted requests are drawn when they run.");
  svg.legend(780, 22);
  for (auto time = 8s; time <= 22s; time += 2s) {
    if (time % 10s == 0s) svg.box(xOf(time) - 1, 40, 1, 280, Svg::guide);
    svg.text(xOf(time), 338, std::to_string(time.count()) + (time % 10s == 0s ? " s, seam" : " s"), "middle");
  }
  double y = 30;
  for (const char* algorithm : {"fixed-window", "sliding-log", "sliding-counter", "token-bucket", "leaky-bucket"}) {
    drawRow(svg, algorithm, y += rowHeight);
  }
}
