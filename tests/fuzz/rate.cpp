#include <cmath>
#include <cstring>

#include <ratekit/rate.hpp>

#include "fuzz.hpp"

using ratekit::Rate;

void fuzz(std::string_view input) {
  if (const auto rate = Rate::tryParse(input)) {
    const Rate again = Rate::parse(rate.value().toString());
    expect(again.count() == rate.value().count() && again.period() == rate.value().period(), "a rate reads back");
    const auto padded = Rate::tryParse(std::string{input}.append(" \r\n"));
    expect(input.size() > 1000 || (padded && padded.value() == again), "a line ending changes nothing");
  } else {
    expectReadable(rate.error());
  }

  double count = 0;
  if (input.size() != sizeof count) return;
  std::memcpy(&count, input.data(), sizeof count);
  if (!(count >= 1 / (366 * 86'400.0) && count <= 1e15)) return;
  const Rate rate = ratekit::perSecond(count);
  const double found = static_cast<double>(rate.count()) * 1e9 / static_cast<double>(rate.period().count());
  expect(std::abs(found - count) <= 1.00001e-9 * count, "a floating rate is kept to one part in 10^9");
}
