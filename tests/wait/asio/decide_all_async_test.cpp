#include <vector>

#include <ratekit/asio/limits.hpp>
#include <ratekit/ratekit.hpp>

#include <boost/asio/io_context.hpp>

#include "support/catch.hpp"

TEST_CASE("asyncDecideAll takes from all limits or from none") {
  TokenBucket total{5};
  TokenBucket part{1};
  boost::asio::io_context io;
  std::vector<Decision> decisions;
  for (int i = 0; i < 2; ++i) {
    asyncDecideAll(io.get_executor(), {need(total, 2), need(part)},
                   [&](boost::system::error_code /*error*/, Decision decision) { decisions.push_back(decision); });
  }
  io.run();
  REQUIRE(decisions.size() == 2);
  CHECK(decisions[0].allowed);
  CHECK(decisions[1].index == 1);
  CHECK(total.available() == 3);
}
