#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include <ratekit/clock/sleep.hpp>
#include <ratekit/detail/algorithm/meter.hpp>
#include <ratekit/detail/vocabulary/share.hpp>
#include <ratekit/detail/wait/waiter.hpp>

namespace ratekit::detail {

/// What a waiter for several limits must know of one.
struct Outlook {
  Plan plan;
  bool isDue;
  Nanos recovery;
};

/// One limit, whatever its algorithm, clock and store, as one of several that are decided together.
class Claim {
 public:
  virtual ~Claim() = default;

  [[nodiscard]] virtual Time now() const = 0;
  virtual void sleep(Alarm alarm, ThreadSignal& signal) const = 0;
  [[nodiscard]] virtual std::shared_ptr<Line> line() const = 0;
  virtual void cancel(Time now, const Booking& booking) const = 0;

  /// Limits may share a lock.
  [[nodiscard]] virtual const void* lockAddress() const = 0;
  /// `other` has the same lock.
  [[nodiscard]] virtual bool isSameLimit(const Claim& other) const = 0;
  virtual void lock() const = 0;
  virtual void unlock() const = 0;

  // With the lock held.
  [[nodiscard]] virtual Decision peek(Time now, Count n) const = 0;
  [[nodiscard]] virtual Outlook outlook(Time now, Count n, Time from) const = 0;
  /// Takes `n` at `time`, or at the limit's own time if that is earlier.
  virtual Booking book(Time now, Count n, Time time) const = 0;

  // A new key needs a place in its table. The first two run with the lock held, the others with none.
  [[nodiscard]] virtual bool isNewKey(Time /*now*/) const { return false; }
  [[nodiscard]] virtual bool takeRoom() const { return true; }
  /// A refusal if no room can be made.
  [[nodiscard]] virtual Decision makeRoom(Time /*now*/, Share /*share*/) const { return {true}; }
  virtual void finish(Time /*now*/, bool /*hasSpareRoom*/) const {}
};

template <class Handle>
class ClaimOn : public Claim {
 public:
  explicit ClaimOn(Handle handle) : handle_{std::move(handle)} {}

  [[nodiscard]] Time now() const override { return handle_.now(); }
  void sleep(Alarm alarm, ThreadSignal& signal) const override { ClockAccess::sleep(handle_.clock(), alarm, signal); }

  [[nodiscard]] std::shared_ptr<Line> line() const override {
    auto line = handle_.line();
    if (line == nullptr) fail("an Unsynchronized limiter cannot be waited on");
    if constexpr (std::is_pointer_v<decltype(line)>) {
      return {std::shared_ptr<void>{}, line};
    } else {
      return line;
    }
  }

  void cancel(Time now, const Booking& booking) const override { cancelBooking(handle_, now, booking); }

  [[nodiscard]] const void* lockAddress() const override { return &handle_.lockable(); }
  [[nodiscard]] bool isSameLimit(const Claim& other) const override {
    return handle_ == static_cast<const ClaimOn&>(other).handle_;
  }
  void lock() const override { handle_.lockable().lock(); }
  void unlock() const override { handle_.lockable().unlock(); }

  [[nodiscard]] Decision peek(Time now, Count n) const override {
    return handle_.applyLocked(now, [n](auto& meter) { return meter.peek(n); });
  }

  [[nodiscard]] Outlook outlook(Time now, Count n, Time from) const override {
    return handle_.applyLocked(now, [=](auto& meter) {
      const Plan plan = meter.plan(n, from);
      return Outlook{plan, plan.due <= meter.now(), meter.recovery(n)};
    });
  }

  Booking book(Time now, Count n, Time time) const override {
    return handle_.applyLocked(now, [=](auto& meter) { return meter.book(n, least(time, meter.now())); });
  }

 protected:
  [[nodiscard]] const Handle& handle() const noexcept { return handle_; }

 private:
  Handle handle_;
};

template <class Handle>
class KeyedClaim final : public ClaimOn<Handle> {
 public:
  using ClaimOn<Handle>::ClaimOn;

  [[nodiscard]] Decision peek(Time now, Count n) const override {
    if (this->handle().isValid()) return ClaimOn<Handle>::peek(now, n);
    return {false, Reason::Invalid, this->handle().lockable().policy().numbers.capacity, 0, never};
  }

  [[nodiscard]] bool isNewKey(Time now) const override { return !this->handle().isHeld(now); }
  [[nodiscard]] bool takeRoom() const override { return keys().takeRoom(); }

  [[nodiscard]] Decision makeRoom(Time now, Share share) const override {
    return keys().makeRoom(this->handle().hash(), share, now) ? Decision{true} : keys().tableFull(share.whole, now);
  }

  void finish(Time now, bool hasSpareRoom) const override {
    if (hasSpareRoom) keys().releaseRoom();
    keys().tidy(now);
  }

 private:
  [[nodiscard]] auto& keys() const noexcept { return this->handle().population(); }
};

}  // namespace ratekit::detail
