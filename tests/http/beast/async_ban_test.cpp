#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <ratekit/http/beast.hpp>
#include <ratekit/redis/limiter.hpp>

#include <boost/asio/bind_cancellation_slot.hpp>

#include "support/http.hpp"
#include "support/redis_link.hpp"

namespace async_ban_test {
namespace {

/// Runs each command at once, and keeps the reply until the test delivers it.
struct SlowLink final : RedisLink {
  void executeAsync(std::string_view key, std::span<const std::string_view> command, redis::Deadline deadline,
                    std::function<void(redis::Reply)> done) override {
    deliver = [done = std::move(done), reply = execute(key, command, deadline)] { done(reply); };
  }

  std::function<void()> deliver;
};

/// A client that has used up its limit, and is banned at its second refusal.
struct Guesser {
  Guesser() { REQUIRE(limits.check({.headers = headers})); }

  /// Cancels it while the reply to that call is on its way, if it gets so far.
  http::Verdict admit(int cancelledCall = 0) {
    boost::beast::http::request_header<> header;
    header.set("X-Key", "guesser");
    boost::asio::cancellation_signal signal;
    std::optional<http::Verdict> verdict;
    const auto keep = [&](boost::system::error_code /*error*/, http::Verdict given) { verdict = std::move(given); };
    http::asyncAdmit(limits, header, socket, boost::asio::bind_cancellation_slot(signal.slot(), keep));
    for (int call = 1; poll(), link.deliver; ++call) {
      if (call == cancelledCall) signal.emit(boost::asio::cancellation_type::terminal);
      poll();
      std::exchange(link.deliver, nullptr)();
    }
    REQUIRE(verdict);
    return *verdict;
  }

  void poll() {
    io.restart();
    io.poll();
  }

  bool isBanned() const { return limits.client({.headers = headers}).peek().front().blocked; }

  SlowLink link;
  int bans = 0;
  std::vector<http::HeaderView> headers{{"X-Key", "guesser"}};
  http::Middleware limits{{.limiter = redis::Limiter{link, Policy::parse("sliding-log 1/10min"), patient()},
                           .key = http::byHeader("X-Key"),
                           .ban = http::Ban{.after = 2, .within = 1h, .lasts = 15min}},
                          {.onDecision = [this](const http::Event& event) { bans += event.banned ? 1 : 0; }}};
  boost::asio::io_context io;
  boost::asio::ip::tcp::socket socket{io};
};

}  // namespace

TEST_CASE_METHOD(Guesser, "asyncAdmit counts refusals and starts a ban") {
  CHECK(admit().retryAfter <= 10min);
  CHECK_FALSE(isBanned());
  CHECK(valueOf(admit(), "Retry-After") == "900");
  CHECK(isBanned());
  CHECK(admit().status == 429);
  CHECK(bans == 1);
}

TEST_CASE_METHOD(Guesser, "a cancelled refusal either starts a whole ban or leaves that to the next") {
  const int call = GENERATE(range(1, 5));  // the take, the count, the look or the block
  CAPTURE(call);
  REQUIRE_FALSE(admit());
  CHECK_FALSE(admit(call));
  CHECK(isBanned() == (call == 4));
  if (call < 4) CHECK(valueOf(admit(), "Retry-After") == "900");
  CHECK(link.server({"KEYS", "*/refusals/*"}).items.empty());
}

}  // namespace async_ban_test
