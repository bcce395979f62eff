#include <ratekit/detail/vocabulary/sha1.hpp>

#include "support/catch.hpp"
#include "support/redis_server.hpp"

TEST_CASE("a URL brings its user, password, database or socket") {
  RedisServer server{"requirepass p@ss/word\nuser app on >s3:cret ~* +@all"};
  const auto databaseOf = [](const std::string& url) {
    redis::Client client{url};
    const std::string info = ask(client, {"CLIENT", "INFO"}).text;
    return info.substr(std::min(info.find(" db="), info.size()), 6);
  };
  CHECK(databaseOf("redis://:p%40ss%2Fword@" + server.address()) == " db=0 ");
  CHECK(databaseOf(" REDIS://:p@ss/word@" + server.address() + "/3\r\n") == " db=3 ");
  CHECK(databaseOf("redis://app:s3:cret@localhost:" + server.port() + "/?db=2") == " db=2 ");
  CHECK(databaseOf("unix://app:s3:cret@" + server.socketPath() + "?db=5") == " db=5 ");
  CHECK(databaseOf("redis+unix://" + server.socketPath() + "?password=p@ss/word") == " db=0 ");

  redis::Client noSuchDatabase{"redis://app:s3:cret@" + server.address() + "/99"};
  CHECK_THAT(ask(noSuchDatabase, {"PING"}).text, mentions("cannot select the database"));
}

TEST_CASE("hosts and ports have their defaults") {
  const auto url = redis::detail::UrlParser::parse("redis+sentinel://[::1], b:1/main/4?sentinel-password=x").value();
  CHECK(url.endpoints.at(0).toString() == "::1:26379");
  CHECK(url.endpoints.at(1).toString() == "b:1");
  CHECK(url.primaryName == "main");
  CHECK(url.login.database == 4);
  CHECK(url.sentinelLogin.password == "x");
  CHECK(redis::detail::UrlParser::parse("redis://h").value().endpoints.at(0).port == 6379);
}

TEST_CASE("a bad URL is refused with the cause, and without its password") {
  const auto [url, cause] = GENERATE(table<std::string, std::string>({
      {"hunter2", "must start with"},
      {"http://:hunter2@h", "must start with"},
      {"rediss://:hunter2@h", "TLS"},
      {"rediss+sentinel://:hunter2@h/main", "TLS"},
      {"redis://hunter2@h", "ambiguous"},
      {"redis://h:1?password=a@hunter2", "ambiguous"},
      {"redis://user:hunter2", "port"},
      {"redis://:hunter2@h:65536", "port"},
      {"redis://:hunter2@", "host"},
      {"redis://::1", "brackets"},
      {"redis://h/hunter2", "database"},
      {"redis://h?hunter2", "unknown option"},
      {"redis+sentinel://:hunter2@h", "primary's name"},
      {"unix://", "socket path"},
      {"unix:///run/a%00b", "NUL"},
      {"redis://a%00b", "NUL"},
  }));
  const std::string typed = url;
  const std::string complaint = complaintOf([&] { const redis::Client client{typed}; });
  CHECK_THAT(complaint, mentions(cause));
  CHECK_THAT(complaint, !mentions("hunter2"));
}

TEST_CASE("slots and script names are computed as the server does") {
  RedisServer server{"cluster-enabled yes"};
  for (const std::string key : {"", "123456789", "a{tag}b", "{}x", "x{", "\xFF\x80"}) {
    CHECK(static_cast<std::int64_t>(redis::detail::slotOf(key)) == server({"CLUSTER", "KEYSLOT", key}).integer);
  }
  for (std::string script = "--\xFF"; script.size() < 140; script += 'x') {
    REQUIRE(detail::sha1(script) == server({"SCRIPT", "LOAD", script}).text);
  }
}

TEST_CASE("a command larger than the socket's buffers gets through") {
  RedisServer server;
  const std::string large(8'000'000, 'x');
  CHECK(server({"ECHO", large}).text.size() == large.size());
}
