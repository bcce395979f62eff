#pragma once

#include <cstdint>
#include <utility>

#include <ratekit/decision.hpp>

namespace ratekit {

namespace detail {

/// How the work under a permit ended.
enum class PermitOutcome : std::uint8_t { Completed, Dropped, Ignored };

/// What a permit holds.
struct Grant {
  Count n = 0;
  void* entry = nullptr;  // its source's record of it, or of its key
  Time since = 0;         // where its source measures latency
};

/// What takes permits back. It keeps itself alive while any are out.
class PermitSource {
 public:
  virtual void release(const Grant& grant, PermitOutcome outcome) noexcept = 0;
  /// The release of this grant is not to wait for a server.
  virtual void forbidBlocking(const Grant& /*grant*/) noexcept {}

 protected:
  PermitSource() = default;
  ~PermitSource() = default;
};

struct PermitAccess;

}  // namespace detail

/// Places in a limit on work in flight, or a refusal. It frees them once: when told to, or when it is destroyed or
/// assigned to. It may outlive its limiter, and move to another thread.
class [[nodiscard]] Permit {
 public:
  /// Holds nothing.
  Permit() noexcept = default;

  Permit(Permit&& other) noexcept { takeOver(other); }
  Permit& operator=(Permit&& other) noexcept {
    if (this == &other) return *this;
    release();
    takeOver(other);
    return *this;
  }
  ~Permit() { release(); }

  /// True from its admission until it is released or moved from.
  explicit operator bool() const noexcept { return isHeld_; }

  /// Why it was admitted or refused. A timeout, a stop and a full queue are all `Limited`.
  [[nodiscard]] Reason reason() const noexcept { return reason_; }

  void release() noexcept { end(detail::PermitOutcome::Completed); }
  /// Releases, and tells an `AdaptiveLimiter` that the work met overload: a timeout, a 503.
  void drop() noexcept { end(detail::PermitOutcome::Dropped); }
  /// Releases, and tells an `AdaptiveLimiter` that the time it was held means nothing.
  void ignore() noexcept { end(detail::PermitOutcome::Ignored); }

 private:
  friend detail::PermitAccess;

  Permit(detail::PermitSource* source, detail::Grant grant, Reason reason, bool isHeld) noexcept
      : source_{source}, grant_{grant}, reason_{reason}, isHeld_{isHeld} {}

  void takeOver(Permit& other) noexcept {
    source_ = std::exchange(other.source_, nullptr);
    grant_ = other.grant_;
    reason_ = other.reason_;
    isHeld_ = std::exchange(other.isHeld_, false);
  }

  void end(detail::PermitOutcome outcome) noexcept {
    isHeld_ = false;
    if (source_ != nullptr) std::exchange(source_, nullptr)->release(grant_, outcome);
  }

  template <detail::PermitOutcome outcome>
  void endAsync() noexcept {
    if (source_ != nullptr) source_->forbidBlocking(grant_);
    end(outcome);
  }

  detail::PermitSource* source_ = nullptr;
  detail::Grant grant_;
  Reason reason_ = Reason::Limited;
  bool isHeld_ = false;
};

namespace detail {
struct PermitAccess {
  using Ending = void (Permit::*)() noexcept;
  /// `release` and `drop`, which do not wait for a server however the permit was acquired.
  static constexpr Ending releaseAsync = &Permit::endAsync<PermitOutcome::Completed>;
  static constexpr Ending dropAsync = &Permit::endAsync<PermitOutcome::Dropped>;

  static Permit granted(PermitSource& source, Grant grant, Reason reason = Reason::Ok) noexcept {
    return {&source, grant, reason, true};
  }
  static Permit refused(Reason reason) noexcept { return {nullptr, {}, reason, false}; }

  /// The answer to a request that takes no places. A limit of 0 is a pause, so nothing is too large for it.
  static Permit notTaken(Count n, Count limit) noexcept {
    if (n == 0) return {nullptr, {}, Reason::Ok, true};
    return refused(n < 0 ? Reason::Invalid : n > (limit > 0 ? limit : maxCount) ? Reason::TooLarge : Reason::Limited);
  }
};
}  // namespace detail

}  // namespace ratekit
