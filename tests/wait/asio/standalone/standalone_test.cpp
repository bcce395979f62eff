// The code is that of Boost.Asio, whose tests cover its behaviour. This calls each function once.

#include <ratekit/standalone_asio.hpp>

#include <asio/bind_cancellation_slot.hpp>
#include <asio/co_spawn.hpp>
#include <asio/io_context.hpp>
#include <asio/use_awaitable.hpp>

#if defined(BOOST_CONFIG_HPP) || defined(BOOST_ASIO_DETAIL_CONFIG_HPP)
#error "standalone_asio.hpp includes Boost"
#endif

#include "support/catch.hpp"

namespace {

struct OnStandaloneAsio {
  /// Keeps the error, and whether the value that came with it was true.
  auto note() {
    return [this](std::error_code error, const auto&... value) {
      ended = error;
      isGranted = (!error && ... && static_cast<bool>(value));
    };
  }

  void poll() {
    io.restart();
    io.poll();
  }

  ManualClock clock;
  TokenBucket<ManualClock> bucket{2, perSecond(1), InitialTokens{0}, clock};
  KeyedLimiter<std::string, ManualClock> users{Policy::parse("5/h"), clock};
  std::error_code ended;
  bool isGranted = false;
  asio::io_context io;
  asio::any_io_executor executor = io.get_executor();
};

#ifdef ASIO_HAS_CO_AWAIT  // Asio 1.22 has none under Clang with libstdc++
asio::awaitable<void> awaitToken(TokenBucket<ManualClock>& bucket) {
  co_await asyncWait(co_await asio::this_coro::executor, bucket, 1, asio::use_awaitable);
}
#endif

}  // namespace

TEST_CASE_METHOD(OnStandaloneAsio, "a wait on standalone Asio completes when it is due") {
  SECTION("with a handler") { asyncWait(executor, bucket, 1, note()); }
#ifdef ASIO_HAS_CO_AWAIT
  SECTION("in a coroutine") {
    asio::co_spawn(io, awaitToken(bucket), [&](const std::exception_ptr& thrown) { isGranted = !thrown; });
  }
#endif
  poll();
  CHECK_FALSE(isGranted);
  clock.advance(1s);
  poll();
  CHECK(isGranted);
}

TEST_CASE_METHOD(OnStandaloneAsio, "errors are those of standalone Asio") {
  asyncWait(executor, bucket, 3, note());
  poll();
  CHECK(ended == asio::error::invalid_argument);

  asio::cancellation_signal cancel;
  asyncWait(executor, bucket, 1, asio::bind_cancellation_slot(cancel.slot(), note()));
  cancel.emit(asio::cancellation_type::terminal);
  poll();
  CHECK(ended == asio::error::operation_aborted);
}

TEST_CASE_METHOD(OnStandaloneAsio, "keyed calls and lists take their cost on standalone Asio") {
  SECTION("asyncWait") { asyncWait(executor, users, "ann", 2, note()); }
  SECTION("asyncDecide") { asyncDecide(executor, users, "ann", 2, note()); }
  SECTION("asyncDecideAll") { asyncDecideAll(executor, {need(users, "ann", 2)}, note()); }
  SECTION("asyncTakeAll and asyncSettle") {
    asyncTakeAll(executor, {need(users, "ann", 4)},
                 [&](std::error_code, Ticket ticket) { asyncSettle(executor, ticket, 0, 2, note()); });
  }
  poll();
  CHECK(isGranted);
  CHECK(users.available("ann") == 3);
}

TEST_CASE_METHOD(OnStandaloneAsio, "permits, fair shares and pacers are granted on standalone Asio") {
  const ConcurrencyLimiter slots{1};
  const KeyedConcurrencyLimiter<std::string> slotsByUser{1};
  FairLimiter<std::string> fair{Policy::parse("5/h"), clock};
  http::Pacer pacer;
  SECTION("asyncAcquire") {
    const Permit held = slots.acquire();
    asyncAcquire(executor, slots, 1, note());
  }
  SECTION("asyncAcquire with a key") { asyncAcquire(executor, slotsByUser, "ann", 1, note()); }
  SECTION("asyncWait") { asyncWait(executor, fair, "ann", 1, note()); }
  SECTION("asyncStart") { http::asyncStart(executor, pacer, 1, note()); }
  poll();
  CHECK(isGranted);
}

#ifdef RATEKIT_TEST_HAS_BOOST
bool waitsOnBoost(TokenBucket<ManualClock>& bucket, ManualClock& clock);

TEST_CASE_METHOD(OnStandaloneAsio, "one program waits for one limiter on both kinds of Asio") {
  CHECK(waitsOnBoost(bucket, clock));
  asyncWait(executor, bucket, 1, note());
  clock.advance(1s);
  poll();
  CHECK(isGranted);
}
#endif
