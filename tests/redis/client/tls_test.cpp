#ifdef RATEKIT_TEST_HAS_TLS

#include <atomic>
#include <future>

#include "support/catch.hpp"
#include "support/limiters.hpp"
#include "support/redis_async.hpp"
#include "support/redis_calls.hpp"
#include "support/redis_tls.hpp"

namespace {

/// What a limiter's `onError` is told on its first call, or "admitted".
std::string outcomeOf(const std::string& url, const redis::Tls& tls, std::chrono::milliseconds timeout = 10s) {
  redis::Client client{url, tls};
  std::string outcome = "refused";
  redis::Options options = quiet(timeout);
  options.onError = [&](const std::string& cause) { outcome = cause; };
  return redis::Limiter{client, Policy::parse("1000/h"), options}.consume("k") ? "admitted" : outcome;
}

redis::Tls presenting(const Identity& identity) {
  return {.caFile = testAuthority().caFile(), .certificateFile = identity.certificateFile, .keyFile = identity.keyFile};
}

std::string contentOf(const std::string& path) {
  std::ostringstream content;
  content << std::ifstream{path}.rdbuf();
  return content.str();
}

}  // namespace

TEST_CASE("a server's certificate must be for its host") {
  const TlsRedisServer named{"", testAuthority().issue("DNS:localhost")};
  const TlsRedisServer numbered{"", testAuthority().issue("IP:127.0.0.1")};
  redis::Tls tls = named.tls();
  CHECK(outcomeOf("rediss://localhost:" + named.tlsPort(), tls) == "admitted");
  CHECK(outcomeOf(numbered.tlsUrl(), tls) == "admitted");
  CHECK_THAT(outcomeOf(named.tlsUrl(), tls), mentions("is not for the host \"127.0.0.1\""));
  CHECK_THAT(outcomeOf("rediss://localhost:" + numbered.tlsPort(), tls), mentions("is not for the host \"localhost\""));

  tls.serverName = "localhost.";
  CHECK(outcomeOf(named.tlsUrl(), tls) == "admitted");
  CHECK_THAT(outcomeOf(numbered.tlsUrl(), tls), mentions("is not for the host \"localhost\""));
  tls.serverName = ".";
  CHECK_THAT(outcomeOf(named.tlsUrl(), tls), mentions("is not a valid server name"));

  CHECK(outcomeOf(named.tlsUrl(), {.caFile = tls.caFile, .checkHostName = false}) == "admitted");
}

TEST_CASE("a server's certificate must be from a trusted authority") {
  Authority stranger;
  const TlsRedisServer server{"", stranger.issue()};
  CHECK_THAT(outcomeOf(server.tlsUrl(), {}), mentions("unknown authority"));
  CHECK_THAT(outcomeOf(server.tlsUrl(), {.caFile = testAuthority().caFile(), .checkHostName = false}),
             mentions("unknown authority"));

  SECTION("which may be in a directory") {
    const std::unique_ptr<BIO, decltype(&BIO_free)> file{BIO_new_file(stranger.caFile().c_str(), "r"), &BIO_free};
    const std::unique_ptr<X509, decltype(&X509_free)> ca{PEM_read_bio_X509(file.get(), nullptr, nullptr, nullptr),
                                                         &X509_free};
    std::array<char, 32> name{};
    std::snprintf(name.data(), name.size(), "%08lx.0", X509_subject_name_hash(ca.get()));
    const Scratch directory;
    directory.write(name.data(), contentOf(stranger.caFile()));
    CHECK(outcomeOf(server.tlsUrl(), {.caDirectory = directory / ""}) == "admitted");
  }
  SECTION("which is the system's unless one is given") {
    setenv("SSL_CERT_FILE", stranger.caFile().c_str(), 1);
    CHECK(outcomeOf(server.tlsUrl(), {}) == "admitted");
    CHECK_THAT(outcomeOf(server.tlsUrl(), {.caFile = testAuthority().caFile()}), mentions("unknown authority"));
    unsetenv("SSL_CERT_FILE");
  }
}

TEST_CASE("an expired certificate is refused") {
  const TlsRedisServer server{"", testAuthority().issue("IP:127.0.0.1", -1h)};
  CHECK_THAT(outcomeOf(server.tlsUrl(), server.tls()), mentions("certificate has expired"));
}

TEST_CASE("a server that wants a client certificate gets it, or is reported") {
  const std::string version = GENERATE("TLSv1.2", "TLSv1.3");
  const TlsRedisServer server{"tls-auth-clients yes\ntls-protocols " + version};
  const Identity identity = testAuthority().issue();
  CHECK(outcomeOf(server.tlsUrl(), presenting(identity)) == "admitted");
  const Scratch scratch;
  const std::string both = scratch.write("both", contentOf(identity.certificateFile) + contentOf(identity.keyFile));
  CHECK(outcomeOf(server.tlsUrl(), {.caFile = identity.caFile, .certificateFile = both}) == "admitted");
  Authority stranger;
  CHECK_THAT(outcomeOf(server.tlsUrl(), presenting(stranger.issue())), mentions("refuses the client certificate"));

  // The server's hang-up races with the client's first command.
  for (int i = 0; i < 10; ++i) {
    redis::Client client{server.tlsUrl(), server.tls()};
    const redis::Reply reply = ask(client, {"INCR", "k"});
    CHECK_THAT(reply.text, mentions("wants a client certificate"));
    CHECK_FALSE(reply.mayHaveRun);
  }
}

TEST_CASE("a Redis without TLS is reported, and gets no command") {
  RedisServer server;
  CHECK_THAT(outcomeOf("rediss://" + server.address(), {.caFile = testAuthority().caFile()}, 300ms),
             mentions("does the server speak TLS"));
  CHECK(server({"DBSIZE"}).integer == 0);
}

TEST_CASE("the handshake names the host but no address, and a plain answer ends it", "[threads]") {
  const std::string host = GENERATE("localhost", "127.0.0.1");
  const int port = freePort();
  const Socket listener;
  REQUIRE(listener.listenOn(port));
  auto heard = std::async(std::launch::async, [&] {
    const Socket peer = listener.accepted();
    const std::string hello = peer.read();
    peer.write("-ERR unknown command\r\n");
    return hello + peer.readUntil("hunter2");
  });
  CHECK_THAT(outcomeOf("rediss://:hunter2@" + host + ':' + std::to_string(port), {.caFile = testAuthority().caFile()}),
             mentions("does not speak TLS"));
  const std::string bytes = heard.get();
  CHECK((bytes.find(host) != std::string::npos) == (host == "localhost"));
  CHECK(bytes.find("hunter2") == std::string::npos);
}

TEST_CASE("a handshake that fails after its caller has left is reported to later ones", "[threads]") {
  const int port = freePort();
  const Socket listener;
  REQUIRE(listener.listenOn(port));
  redis::Client client{"rediss://127.0.0.1:" + std::to_string(port), {.caFile = testAuthority().caFile()}};
  REQUIRE_THAT(askFor(client, "", {"PING"}, 50ms).text, mentions("timed out while connecting"));
  const Socket peer = listener.accepted();
  peer.write("-ERR unknown command\r\n");
  CHECK(eventually(
      [&] { return askFor(client, "", {"PING"}, 20ms).text.find("does not speak TLS") != std::string::npos; }, 5s));
}

TEST_CASE("bad TLS settings are refused at construction, with the cause") {
  const Identity one = testAuthority().issue();
  const Identity other = testAuthority().issue();
  const Scratch scratch;
  const std::string missing = scratch / "missing";
  const std::string junk = scratch.write("junk", "junk");
  const auto complaintAbout = [](const redis::Tls& tls, const std::string& url = "rediss://localhost") {
    return complaintOf([&] { const redis::Client client{url, tls}; });
  };
  CHECK_THAT(complaintAbout({.caFile = missing}), mentions("caFile \"" + missing + "\": No such file"));
  CHECK_THAT(complaintAbout({.caFile = junk}), mentions("no certificate"));
  CHECK_THAT(complaintAbout({.caDirectory = missing}), mentions("caDirectory \"" + missing + "\": No such file"));
  CHECK_THAT(complaintAbout({.certificateFile = missing}), mentions("certificateFile \"" + missing + "\": No such"));
  CHECK_THAT(complaintAbout({.certificateFile = one.certificateFile, .keyFile = missing}),
             mentions("keyFile \"" + missing + "\": No such file"));
  CHECK_THAT(complaintAbout({.certificateFile = one.certificateFile}), mentions("holds no private key"));
  CHECK_THAT(complaintAbout({.certificateFile = one.certificateFile, .keyFile = other.keyFile}),
             mentions("does not match"));
  CHECK_THAT(complaintAbout({.keyFile = one.keyFile}), mentions("needs a Tls::certificateFile"));
  for (const std::string url : {"redis://localhost", "redis+sentinel://localhost/main", "unix:///run/redis.sock"})
    CHECK_THAT(complaintAbout({.caFile = one.caFile}, url), mentions("must start with rediss://"));
}

TEST_CASE("blocking and asynchronous calls of any size share a TLS connection", "[threads]") {
  const TlsRedisServer server{"user app on >x ~* +@all"};
  redis::Client client{"rediss://app:x@" + server.tlsAddress() + "/2", server.tls()};
  const std::string large(8'000'000, 'x');
  CHECK(ask(client, {"ECHO", large}).text.size() == large.size());
  CHECK(askAsync(client, "", {"ECHO", large}).get().text.size() == large.size());

  std::atomic<int> wrong = 0;
  onThreads(4, [&](int thread) {
    for (std::size_t i = 0; i < 50; ++i) {
      const std::string word = std::to_string(thread) + std::string(i * 700, 'x');
      auto later = askAsync(client, "", {"ECHO", word + " later"});
      if (thread % 2 == 0 && ask(client, {"ECHO", word}).text != word) ++wrong;
      if (later.get().text != word + " later") ++wrong;
    }
  });
  CHECK(wrong == 0);
}

TEST_CASE("a TLS server that goes away raises no SIGPIPE, and is dialled again", "[threads]") {
  TlsRedisServer server;
  redis::Client client{server.tlsUrl(), server.tls()};
  REQUIRE(ask(client, {"PING"}).text == "PONG");
  SECTION("between calls") { REQUIRE(server({"CLIENT", "KILL", "TYPE", "normal"}).integer == 1); }
  SECTION("in the middle of a command") {
    server.freeze();
    auto reply = askAsync(client, "", {"ECHO", std::string(8'000'000, 'x')});
    REQUIRE(reply.wait_for(50ms) == std::future_status::timeout);
    server.kill();
    CHECK(reply.get().type == redis::Reply::Type::Failure);
    server.start();
    REQUIRE(server({"PING"}).text == "PONG");
  }
  CHECK(ask(client, {"PING"}).text == "PONG");
}

TEST_CASE("a cluster's nodes are reached over TLS, and each is checked", "[threads]") {
  TlsRedisCluster cluster;
  const auto failuresOf = [&](const std::string& url, const redis::Tls& tls) {
    redis::Client client{url, tls};
    std::vector<std::future<redis::Reply>> replies;
    for (const std::string key : {"a", "b", "c"}) replies.push_back(askAsync(client, key, {"INCR", key}));
    std::string failures;
    for (auto& reply : replies) failures += reply.get().text;
    return failures;
  };
  CHECK(failuresOf(cluster.tlsUrl(), cluster.tls()).empty());
  for (TlsRedisServer& node : cluster.nodes) CHECK(node({"DBSIZE"}).integer == 1);

  const Identity named = testAuthority().issue("DNS:localhost");
  for (TlsRedisServer& node : cluster.nodes) {
    const redis::Reply changed = node({"CONFIG", "SET", "tls-cert-file", named.certificateFile, "tls-key-file",
                                       named.keyFile, "cluster-announce-hostname", "localhost"});
    if (changed.text != "OK") {
      WARN("before Redis 7, a node announces no host name");
      return;
    }
  }
  const std::string byName = "rediss://localhost:" + cluster.nodes[0].tlsPort();
  CHECK_THAT(failuresOf(byName, cluster.tls()), mentions("is not for the host \"127.0.0.1\""));
  CHECK(failuresOf(byName, {.caFile = named.caFile, .serverName = "localhost"}).empty());

  for (TlsRedisServer& node : cluster.nodes) node({"CONFIG", "SET", "cluster-preferred-endpoint-type", "hostname"});
  CHECK(eventually([&] { return failuresOf(byName, cluster.tls()).empty(); }));
}

TEST_CASE("sentinels and their primary are reached over TLS, and each is checked") {
  const auto outcomeWith = [](const std::string& sentinelNames, const std::string& primaryNames) {
    const TlsRedisServer primary{"", testAuthority().issue(primaryNames)};
    const TlsRedisServer sentinel{"sentinel monitor main 127.0.0.1 " + primary.tlsPort() + " 1",
                                  testAuthority().issue(sentinelNames), true};
    return outcomeOf("rediss+sentinel://" + sentinel.tlsAddress() + "/main", primary.tls());
  };
  CHECK(outcomeWith("IP:127.0.0.1", "IP:127.0.0.1") == "admitted");
  CHECK_THAT(outcomeWith("DNS:localhost", "IP:127.0.0.1"), mentions("is not for the host"));
  CHECK_THAT(outcomeWith("IP:127.0.0.1", "DNS:localhost"), mentions("is not for the host"));
}

#endif
