#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <utility>

#include <ratekit/detail/clock/signal.hpp>

namespace ratekit::detail {

/// Where a waiter stands.
struct Turn {
  enum class Status : std::uint8_t { Waiting, Admitted, GaveUp, Impossible };

  Status status = Status::Waiting;
  Time at = forever;  // waiting: when it is due; admitted: when its delay ends

  [[nodiscard]] bool waiting() const noexcept { return status == Status::Waiting; }
};

/// One waiter's place in one line. While it is in the line, the line's lock guards its fields.
class Place {
 public:
  Place(Signal& wakes, std::uint64_t arrival) noexcept : signal{wakes}, ticket{arrival} {}
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;
  virtual ~Place() = default;

  /// Orders arrivals across all lines, so that two who wait in several lines agree on who is first.
  static std::uint64_t nextTicket() noexcept {
    static std::atomic<std::uint64_t> tickets{0};
    return tickets.fetch_add(1, std::memory_order_relaxed);
  }

  /// Takes what the waiter came for, if it is `first` and due.
  virtual Turn attempt(Time now, bool first) = 0;
  /// A guest takes by itself, and so must hear of every change.
  [[nodiscard]] virtual bool isGuest() const noexcept = 0;

  Signal& signal;
  std::uint64_t ticket;
  Time from = longAgo;  // it cannot count as admitted earlier than this
  Time deadline = forever;
  Time holdsFrom = longAgo;  // until then, those behind may pass
  Turn turn;

 private:
  friend class Line;
  Place* ahead_ = nullptr;
  Place* behind_ = nullptr;
};

/// The waiters of one limit, in arrival order. Whichever thread comes by serves all who are due, so the outcome does
/// not depend on the order in which threads wake. All but `wake` need the lock.
class Line {
 public:
  Line() = default;
  // Waiters stay with the limiter they called.
  Line(Line&& /*other*/) noexcept {}
  Line& operator=(Line&& /*other*/) noexcept { return *this; }
  ~Line() = default;

  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

  void join(Place& place) noexcept {
    Place* ahead = back_;
    while (ahead != nullptr && ahead->ticket > place.ticket) ahead = ahead->ahead_;
    place.ahead_ = ahead;
    place.behind_ = std::exchange(ahead != nullptr ? ahead->behind_ : front_, &place);
    (place.behind_ != nullptr ? place.behind_->ahead_ : back_) = &place;
    if (place.isGuest()) ++guests_;
  }

  /// Takes out a waiter that is still waiting. Its leaving counts from `moment`.
  void leave(Place& place, Time moment, Time now) {
    dismiss(place, {Turn::Status::GaveUp}, moment);
    serve(now);
  }

  void serve(Time now) {
    for (Place* place = front_; place != nullptr;) {
      Place& current = *std::exchange(place, place->behind_);
      if (now < current.holdsFrom) continue;
      const Turn turn = current.attempt(now, true);
      if (!turn.waiting()) {
        dismiss(current, turn, turn.status == Turn::Status::Admitted ? longAgo : now);
      } else if (now >= current.deadline && current.deadline != forever) {
        dismiss(current, {Turn::Status::GaveUp}, current.deadline);
      } else {
        if (head_ != &current || turn.at != current.turn.at) current.signal.raise();
        head_ = &current;
        current.turn = turn;
        return;
      }
    }
    head_ = nullptr;
  }

  /// The waiter whose turn is next, as of the last `serve`.
  [[nodiscard]] const Place* head() const noexcept { return head_; }

  /// When the head is due, or gives up.
  [[nodiscard]] Time nextEvent() const noexcept {
    return head_ != nullptr ? least(head_->turn.at, head_->deadline) : forever;
  }

  /// Whether nobody who came earlier holds the line.
  [[nodiscard]] bool isFirst(const Place& place, Time now) const noexcept {
    const Place* ahead = front_;
    while (ahead != &place && now < ahead->holdsFrom) ahead = ahead->behind_;
    return ahead == &place;
  }

  /// Sends a waiter away at once if its request can never fit.
  void review(Place& place, Time now) {
    const Turn turn = place.attempt(now, false);
    if (!turn.waiting()) dismiss(place, turn, now);
  }

  enum class Change : std::uint8_t { Usage, Settings };

  /// To be called after a change that may let waiters through sooner.
  void wake(Time now, Change change) {
    const std::lock_guard guard{mutex_};
    for (Place* place = change == Change::Settings || guests_ > 0 ? front_ : nullptr; place != nullptr;) {
      Place& current = *std::exchange(place, place->behind_);
      if (current.isGuest()) {
        current.signal.raise();
      } else if (change == Change::Settings) {
        review(current, now);
      }
    }
    serve(now);
  }

 private:
  void dismiss(Place& place, Turn turn, Time moment) {
    // Who was held up by this waiter must not count as admitted while it still stood in the way.
    if (place.behind_ != nullptr && (place.ahead_ == nullptr || head_ == &place)) {
      place.behind_->from = most(place.behind_->from, most(place.from, moment));
    }
    (place.ahead_ != nullptr ? place.ahead_->behind_ : front_) = place.behind_;
    (place.behind_ != nullptr ? place.behind_->ahead_ : back_) = place.ahead_;
    if (head_ == &place) head_ = nullptr;
    if (place.isGuest()) --guests_;
    place.turn = turn;
    place.signal.dismissed();
  }

  std::mutex mutex_;
  Place* front_ = nullptr;
  Place* back_ = nullptr;
  Place* head_ = nullptr;
  std::size_t guests_ = 0;
};

}  // namespace ratekit::detail
