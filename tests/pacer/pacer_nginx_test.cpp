#include <string>

#include "support/catch.hpp"
#include "support/process.hpp"
#include "support/socket.hpp"

#ifdef RATEKIT_NGINX
TEST_CASE("the example client gets every call through nginx's limit_req") {
  const Scratch scratch;
  const int port = freePort();
  std::string config =
      "daemon off; master_process off; pid pid; error_log stderr crit; events {} http { access_log off; ";
  for (const std::string use : {"client_body", "proxy", "fastcgi", "uwsgi", "scgi"})
    config += use + "_temp_path temp; ";
  // `return` would answer before the limit is asked.
  config += "limit_req_zone $server_port zone=all:1m rate=20r/s; server { listen 127.0.0.1:" + std::to_string(port) +
            "; location / { limit_req zone=all burst=5 nodelay; empty_gif; } } }";
  const Child nginx{{RATEKIT_NGINX, "-p", scratch / "", "-c", scratch.write("config", config)}, scratch / "log"};
  REQUIRE(eventually([port] { return Socket{}.connectTo(port); }));

  const Finished run = shell(RATEKIT_API_CLIENT " http://127.0.0.1:" + std::to_string(port) + " 25");
  CAPTURE(run.output);
  CHECK(run.output.starts_with("25 served, "));
  CHECK(run.status == 0);
}
#endif
