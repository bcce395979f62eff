#include "support/catch.hpp"
#include "support/process.hpp"
#include "support/socket.hpp"

TEST_CASE("the example client keeps within the example server's limit over real HTTP") {
  const Scratch scratch;
  const int port = freePort();
  const Child server{{RATEKIT_API_SERVER, "--port", std::to_string(port), "--policy", "fixed-window 10/s"},
                     scratch / "log"};
  REQUIRE(eventually([port] { return Socket{}.connectTo(port); }));
  const Finished run = shell(RATEKIT_API_CLIENT " http://127.0.0.1:" + std::to_string(port) + " 21");
  CHECK(run.output == "21 served, 0 retried, 0 failed\n");
  CHECK(run.status == 0);
}
