#pragma once

#include <string>

#include "catch.hpp"
#include "process.hpp"
#include "socket.hpp"

/// A real nginx on loopback, before a server on loopback.
struct Nginx {
  /// `directives` go in its one location.
  explicit Nginx(int upstream, const std::string& directives = "")
      : process{{RATEKIT_NGINX, "-p", scratch / "", "-c", configure(upstream, directives)}, scratch / "log"} {
    REQUIRE(eventually([this] { return Socket{}.connectTo(port); }));
  }

  [[nodiscard]] std::string configure(int upstream, const std::string& directives) const {
    std::string text = "daemon off; master_process off; pid pid; error_log stderr; events {} http { access_log off; ";
    for (const std::string use : {"client_body", "proxy", "fastcgi", "uwsgi", "scgi"})
      text += use + "_temp_path temp; ";
    text += "server { listen 127.0.0.1:" + std::to_string(port) +
            "; location / { proxy_pass http://127.0.0.1:" + std::to_string(upstream) +
            "; proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for; " + directives + " } } }";
    return scratch.write("config", text);
  }

  Scratch scratch;
  int port = freePort();
  Child process;
};
