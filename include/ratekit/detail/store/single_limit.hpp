#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include <ratekit/clock/clock.hpp>
#include <ratekit/detail/store/plain_cell.hpp>
#include <ratekit/threading.hpp>

#ifndef RATEKIT_NO_THREADS
#include <ratekit/detail/store/joint_take.hpp>
#include <ratekit/detail/store/ledger.hpp>
#include <ratekit/detail/store/memory_store.hpp>
#include <ratekit/detail/store/shared_cell.hpp>
#endif

namespace ratekit::detail {

#ifndef RATEKIT_NO_THREADS
/// What a single limiter shares with its tickets. They stay with the object that issued them, so it is not copied.
struct TicketLink {
  TicketLink() = default;
  TicketLink(const TicketLink& /*other*/) noexcept {}
  TicketLink& operator=(const TicketLink& /*other*/) noexcept {  // NOLINT(*-self-assignment)
    life.reset();
    ledger.reset();
    return *this;
  }
  ~TicketLink() = default;

  std::shared_ptr<const char> life;  // made for the first ticket
  std::weak_ptr<Ledger> ledger;
};
#endif

template <Algorithm A, ClockLike Clock, class Cell>
struct ClockAndCell {
  ClockAndCell(const typename A::Settings& settings, Clock source)
      : clock{std::move(source)}, cell{Record<A>{typename A::State{clock.now()}, longAgo, settings, 0}} {}

  ClockHolder<Clock> clock;
  Cell cell;
#ifndef RATEKIT_NO_THREADS
  TicketLink tickets;  // under the cell's lock
#endif
};

/// All that a single limiter holds.
template <Algorithm A, ClockLike Clock, Threading T>
struct SingleLimit : ClockAndCell<A, Clock, PlainCell<A>> {
  using ClockAndCell<A, Clock, PlainCell<A>>::ClockAndCell;
};

#ifndef RATEKIT_NO_THREADS
template <Algorithm A, ClockLike Clock>
struct SingleLimit<A, Clock, Synchronized> : ClockAndCell<A, Clock, SharedCell<A>> {
  using ClockAndCell<A, Clock, SharedCell<A>>::ClockAndCell;
  Line line;
};

/// The store of all single limiters of one type. It holds nothing: an operation's key is the address of its limit.
/// That leaves a limiter free of virtual functions, and movable.
template <Algorithm A, ClockLike Clock, Threading T>
class SingleStore final : public MemoryStore {
  using Limit = SingleLimit<A, Clock, T>;

 public:
  static Operation operationOn(Limit& limit) noexcept {
    static constinit SingleStore store;
    return {&store, {&limit}};
  }

  RATEKIT_DETAIL_HOT bool takeJointly([[maybe_unused]] JointTake& joint) override {
    // Without a lock, nothing would show that a limit is named twice.
    if constexpr (std::same_as<T, Synchronized>) {
      Limit& limit = limitOf(joint.current());
      const Time now = joint.read(limit.clock);
      if ((!std::is_trivially_copyable_v<Record<A>> && !joint.isLast()) || !joint.lock(limit.cell)) return false;
      const OnExit unlock{[&] { limit.cell.unlock(); }};
      return limit.cell.edit([&](Record<A>& record) {
        Meter<A> meter = record.meter(now < record.state.time ? limit.clock.now() : now);
        return joint.take(meter);
      });
    } else {
      return false;
    }
  }

  void locate(Operation& operation) override {
    operation.location = {nullptr, reinterpret_cast<std::uintptr_t>(&limitOf(operation).cell)};
  }
  bool isSameLimit(const Operation& /*a*/, const Operation& /*b*/) override { return true; }
  ClockRef clockOf(const Operation& operation) override { return ClockRef{limitOf(operation).clock}; }

  std::weak_ptr<const void> lifeOf(const Operation& operation) override {
    Limit& limit = limitOf(operation);
    const Locked locked{limit.cell};
    if (!limit.tickets.life) limit.tickets.life = std::make_shared<char>();
    return limit.tickets.life;
  }

  std::shared_ptr<Line> openLine(const Operation& operation) override {
    if (!std::same_as<T, Synchronized>) fail("an Unsynchronized limiter cannot be waited on");
    return findLine(operation);
  }

  std::shared_ptr<Line> findLine([[maybe_unused]] const Operation& operation) override {
    if constexpr (std::same_as<T, Synchronized>) {
      return {std::shared_ptr<void>{}, &limitOf(operation).line};
    } else {
      return nullptr;
    }
  }

  bool mayBeAwaited(const Operation& operation) override {
    const std::shared_ptr<Line> line = findLine(operation);
    return !line || !line->isEmpty();
  }

 private:
  static Limit& limitOf(const Operation& operation) noexcept {
    return *static_cast<Limit*>(const_cast<void*>(operation.key.address));
  }

  Time readClock(const Operation& operation) override { return limitOf(operation).clock.now(); }
  void lock(const Operation& operation) noexcept override { limitOf(operation).cell.lock(); }
  void unlock(const Operation& operation) noexcept override { limitOf(operation).cell.unlock(); }

  void judgeLocked(Operation& operation) override {
    withMeter(operation, [&](Meter<A>& meter) {
      // If another thread got in since the clock was read, that must not pass for a clock that stepped back.
      if (operation.terms == nullptr && meter.clock() != meter.now()) {
        meter.setClock(operation.notes.now = readClock(operation));
      }
      judge(meter, operation);
    });
  }

  void commitLocked(Operation& operation) override {
    std::shared_ptr<Ledger> ledger;
    if (Ledger::concerns(operation)) {
      std::weak_ptr<Ledger>& link = limitOf(operation).tickets.ledger;
      ledger = link.lock();
      if (!ledger && operation.verb == Verb::Take) link = ledger = std::make_shared<Ledger>();
      if (operation.verb == Verb::Take) operation.receipt->ledger = ledger;
    }
    withMeter(operation, [&](Meter<A>& meter) { commit(meter, operation, ledger.get()); });
  }

  static void withMeter(const Operation& operation, std::invocable<Meter<A>&> auto use) {
    limitOf(operation).cell.edit([&](Record<A>& record) {
      Meter<A> meter = record.meter(operation.asOf());
      use(meter);
      return true;
    });
  }
};
#endif

}  // namespace ratekit::detail
