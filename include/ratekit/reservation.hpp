#pragma once

#include <chrono>
#include <utility>

#include <ratekit/decision.hpp>
#include <ratekit/detail/algorithm/algorithm.hpp>

namespace ratekit {

namespace detail {
struct ReservationAccess;
}  // namespace detail

/// A booking made by a bucket's `reserve`. Destroying it keeps the booking.
class Reservation {
 public:
  /// A failed reservation.
  Reservation() noexcept = default;
  Reservation(Reservation&& other) noexcept { *this = std::move(other); }
  Reservation& operator=(Reservation&& other) noexcept {
    delay_ = other.delay_;
    booking_ = other.booking_;
    bucket_ = other.bucket_;
    undo_ = std::exchange(other.undo_, nullptr);
    return *this;
  }
  ~Reservation() = default;

  [[nodiscard]] bool ok() const noexcept { return delay_ != never; }
  explicit operator bool() const noexcept { return ok(); }

  /// How long after the call to `reserve` the caller may act; `never` if it failed.
  [[nodiscard]] std::chrono::nanoseconds delay() const noexcept { return delay_; }

  /// Gives back what no later booking depends on; nothing on a second call, or after a `reset` or `reconfigure`.
  /// The bucket must not have been moved or destroyed.
  void cancel() {
    if (undo_ != nullptr) std::exchange(undo_, nullptr)(bucket_, booking_);
  }

 private:
  friend struct detail::ReservationAccess;
  using Undo = void (*)(void*, const detail::Booking&);

  std::chrono::nanoseconds delay_ = never;
  detail::Booking booking_;
  void* bucket_ = nullptr;
  Undo undo_ = nullptr;
};

namespace detail {
struct ReservationAccess {
  static Reservation make(Nanos delay, Booking booking, void* bucket, Reservation::Undo undo) noexcept {
    Reservation reservation;
    reservation.delay_ = std::chrono::nanoseconds{delay};
    reservation.booking_ = booking;
    reservation.bucket_ = bucket;
    reservation.undo_ = undo;
    return reservation;
  }
};
}  // namespace detail

}  // namespace ratekit
