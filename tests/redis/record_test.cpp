#include "support/catch.hpp"
#include "support/limiters.hpp"
#include "support/redis_calls.hpp"

namespace {

struct WithRecord {
  redis::Options options() {
    redis::Options chosen = patient();
    chosen.onError = [this](const std::string& cause) { errors += cause; };
    return chosen;
  }

  const std::string stored = "ratekit:1:t:token-bucket:60000000:k";
  const std::string record = "ratekit:tickets:{" + stored + '}';
  RedisServer server;
  redis::Client client{server.url()};
  ManualClock clock;
  std::string errors;
  const redis::Limiter limiter{client, Policy::parse("10/min"), clock, options()};
};

/// Gives one answer to every command.
struct Answering : redis::Transport {
  explicit Answering(redis::Reply chosen) : answer{std::move(chosen)} {}
  redis::Reply execute(std::string_view /*key*/, std::span<const std::string_view> /*command*/,
                       redis::Deadline /*deadline*/) override {
    return answer;
  }

  redis::Reply answer;
};

}  // namespace

TEST_CASE_METHOD(WithRecord, "in Redis, a settlement above its estimate adds to what a later ticket gets back") {
  Ticket first = takeAll(need(limiter, "k", 1));
  Ticket second = takeAll(need(limiter, "k", 5));
  REQUIRE(first.settle(0, 5));
  clock.advance(36s);
  REQUIRE(second.cancel());
  CHECK(limiter.available("k") == 10);
}

TEST_CASE_METHOD(WithRecord, "a user who may not touch ticket records is limited, and told that nothing comes back") {
  REQUIRE(server({"ACL", "SETUSER", "narrow", "on", ">x", "~ratekit:1:*", "+@all"}).text == "OK");
  redis::Client narrow{"redis://narrow:x@" + server.address()};
  const redis::Limiter restricted{narrow, limiter.policy(), clock, options()};
  Ticket ticket = takeAll(need(restricted, "k", 8));
  CHECK(ticket.decision().reason == Reason::Ok);
  CHECK(restricted.refund("k"));
  CHECK(errors.empty());

  CHECK_FALSE(ticket.settle(0, 2));
  CHECK_THAT(errors, mentions("NOPERM"));
  CHECK(restricted.available("k") == 3);
  CHECK(restricted.reset("k"));
}

TEST_CASE_METHOD(WithRecord, "a settlement is false if something else lies in the place of its record") {
  Ticket ticket = takeAll(need(limiter, "k", 8));
  server({"DEL", record});
  server({GENERATE("SET", "SADD"), record, "x"});
  CHECK_FALSE(ticket.settle(0, 2));
  CHECK_THAT(errors, mentions("record cannot be read"));
  CHECK(limiter.available("k") == 2);
}

TEST_CASE_METHOD(WithRecord, "a ticket that a reset has voided settles as nothing, which is no error") {
  Ticket ticket = takeAll(need(limiter, "k", 8));
  REQUIRE(limiter.reset("k"));
  CHECK(server({"DBSIZE"}).integer == 0);
  CHECK(ticket.settle(0, 2));
  CHECK(errors.empty());
}

TEST_CASE_METHOD(WithRecord, "a ticket record of version 1.1 opens whole") {
  // Two tickets are open, of 3 and 4, and 6 s have passed since the second.
  server({"SET", stored, "[0,-10000000000000000,7,0,10,10]"});
  server({"SET", record, "[1790000000123456,2,5,0,7,0,10,1,1,3,0,2,1,7,0]"});
  clock.advance(6s);
  Ticket ticket = takeAll(need(limiter, "k", 2));
  CHECK(server({"GET", record}).text == "[1790000000123456,3,5,6000000,8,0,10,1,1,3,0,2,1,6,0,3,1,8,0]");
  CHECK(ticket.cancel());
  CHECK(server({"GET", record}).text == "[1790000000123456,3,5,6000000,6,0,10,1,1,3,0,2,1,6,0]");
}

TEST_CASE_METHOD(WithRecord, "values of versions 1.0 and 1.1 open whole, with their blocks") {
  struct Stored {
    std::string policy;
    std::string limit;
    std::vector<std::string> values;
  };
  const std::vector<Stored> cases{
      {"token-bucket 5/10s", "token-bucket:10000000", {"[1500000,9000000,2,7500000,5,5]"}},
      {"leaky-bucket 5/10s", "leaky-bucket:10000000", {"[1500000,9000000,2,7500000,5,5]"}},
      {"fixed-window 5/10s", "fixed-window:10000000", {"[1500000,9000000,3]"}},
      {"sliding-counter 5/10s", "sliding-counter:10000000", {"[1500000,9000000,0,3]"}},
      {"sliding-log 5/10s", "sliding-log:10000000", {"[1500000,9000000,3]", "[1000000,0]", "[1500000,1]"}},
      {"calendar 5/day", "calendar:86400000000@2048", {"[1500000,9000000,3]"}},
  };
  clock.set(1500ms);
  for (const auto& [policy, limit, values] : cases) {
    CAPTURE(policy);
    for (const std::string& value : values) {
      server({values.size() > 1 ? "RPUSH" : "SET", "ratekit:1:t:" + limit + ":old", value});
    }
    const redis::Limiter reader{client, Policy::parse(policy), clock, patient()};
    CHECK(reader.decide("old").retryAfter == 7500ms);
    CHECK(limiter.with(reader.policy()).decide("old").retryAfter == 7500ms);
    CHECK(reader.usage("old").value().used == 3);
  }
}

TEST_CASE("a change that is not confirmed may have run only if it was sent and got no answer") {
  const auto mayHaveRun = [](const redis::Reply& reply) {
    Answering transport{reply};
    const redis::Limiter limiter{transport, Policy::parse("5/s"), quiet()};
    detail::Operation refund = detail::LimiterAccess::operation(limiter, std::string_view{"k"});
    refund.verb = detail::Verb::Refund;
    refund.n = 1;
    return detail::applyOne(refund).mayHaveRun;
  };
  CHECK(mayHaveRun(redis::Reply::failure("timed out")));
  CHECK_FALSE(mayHaveRun(redis::Reply::unsent("no connection")));
  CHECK_FALSE(mayHaveRun({.type = redis::Reply::Type::Error, .text = "OOM"}));
  CHECK_FALSE(mayHaveRun({.type = redis::Reply::Type::Error, .text = "TRYAGAIN"}));
}
