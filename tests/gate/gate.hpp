#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/curl.hpp"
#include "support/process.hpp"
#include "support/socket.hpp"

namespace gate_test {

using Words = std::vector<std::string>;

inline std::size_t occurrences(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (std::size_t at = 0; (at = text.find(part, at)) != std::string::npos; at += part.size()) ++count;
  return count;
}

/// Waits for a program to open its port.
inline void awaitPort(int port, const Scratch& scratch) {
  if (!eventually([port] { return Socket{}.connectTo(port); })) FAIL(scratch.read("log"));
}

/// A real Redis. That of support/redis_server.hpp would bring the whole library into this program.
struct Redis {
  Redis() { awaitPort(port, scratch); }

  [[nodiscard]] Words flags(const std::string& onFailure = "closed", const std::string& timeout = "20s") const {
    return {"--redis", "redis://127.0.0.1:" + std::to_string(port), "--on-failure", onFailure, "--timeout", timeout};
  }

  Scratch scratch;
  int port = freePort();
  Child process{{RATEKIT_REDIS_SERVER, "--bind", "127.0.0.1", "--port", std::to_string(port), "--save", "", "--dir",
                 scratch / ""},
                scratch / "log"};
};

/// What nginx, Traefik or Caddy would ask.
struct Question {
  std::string uri = "/";
  std::string client = "203.0.113.7";
  std::string method = "GET";
  std::string host = "example.com";
  std::string more{};  ///< whole lines of headers

  [[nodiscard]] std::string text() const {
    return "GET /check HTTP/1.1\r\nHost: gate\r\nX-Forwarded-Method: " + method + "\r\nX-Forwarded-Uri: " + uri +
           "\r\nX-Forwarded-Host: " + host + "\r\nX-Forwarded-For: " + client + "\r\n" + more + "\r\n";
  }
};

/// A connection on which `bytes` have been sent.
struct Caller : Socket {
  Caller(int port, const std::string& bytes) {
    REQUIRE(connectTo(port));
    write(bytes);
  }

  [[nodiscard]] Answer answer() const { return {readUntil("\r\n\r\n")}; }
};

struct Gate {
  Gate(const std::string& proxy, const std::string& rules, const Words& flags = {})
      : process{command(proxy, rules, flags), scratch / "log"} {
    if (!eventually([this] { return occurrences(log(), "\n") >= 2; })) FAIL(log());
    port = portAfter("listening on 127.0.0.1 port ");
    secondPort = portAfter("metrics on 127.0.0.1 port ");
  }

  [[nodiscard]] Words command(const std::string& proxy, const std::string& rules, Words flags) const {
    flags.insert(flags.begin(),
                 {RATEKIT_GATE, "--port", "0", "--proxy", proxy, "--config", scratch.write("rules.toml", rules)});
    return flags;
  }

  [[nodiscard]] int portAfter(const std::string& words) const {
    REQUIRE_THAT(log(), mentions(words));
    return std::stoi(log().substr(log().find(words) + words.size()));
  }

  [[nodiscard]] std::string log() const { return scratch.read("log"); }
  [[nodiscard]] Answer send(const std::string& bytes) const { return Caller{port, bytes}.answer(); }
  [[nodiscard]] Answer ask(const Question& question = {}) const { return send(question.text()); }
  [[nodiscard]] int status(const Question& question = {}) const { return ask(question).status(); }
  [[nodiscard]] std::string metrics() const { return curl(secondPort, "/metrics").text; }

  /// Returns once the gate has taken the rules, or refused them.
  void reload(const std::string& rules) const {
    const auto outcomes = [this] { return occurrences(log(), "reloaded") + occurrences(log(), "old rules stay"); };
    const std::size_t before = outcomes();
    scratch.write("rules.toml", rules);
    process.signal(SIGHUP);
    REQUIRE(eventually([&] { return outcomes() > before; }));
  }

  Scratch scratch;
  Child process;
  int port = 0;
  int secondPort = 0;
};

/// A file with one rule, named "r".
inline std::string rule(const std::string& policy, const std::string& fields = "") {
  return "[[rule]]\nname = 'r'\npolicy = '" + policy + "'\n" + fields + '\n';
}

/// The line of the metrics that says how often the rule "r" had that outcome.
inline std::string counted(const std::string& outcome, std::size_t count) {
  return R"(ratekit_requests_total{rule="r",outcome=")" + outcome + "\"} " + std::to_string(count) + '\n';
}

}  // namespace gate_test
