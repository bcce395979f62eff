#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include <ratekit/detail/http/check.hpp>
#include <ratekit/detail/http/owned_request.hpp>
#include <ratekit/detail/http/permit_request.hpp>
#include <ratekit/detail/wait/stepper.hpp>

namespace ratekit::http::detail {

/// A `Check` that outlasts its call and never blocks, as the job of a `Stepper`. A `CallbackRun` drives it for
/// `checkAsync`, and an `AsyncWait` for `asyncAdmit`.
class Admission {
 public:
  /// What becomes of a leaky bucket's delay.
  enum class Delay : std::uint8_t { LeaveToCaller, WaitOut };

  /// It refers to the request's texts until `keepArguments`.
  Admission(std::shared_ptr<const RuleSet> rules, const Request& request, Delay delay)
      : rules_{std::move(rules)}, request_{request}, delay_{delay} {}

  /// Copies the request, which hooks, bans and the list of the most refused read after a reply. A `Check` reads it
  /// only through `request_`, so that is all there is to move.
  void keepArguments() { request_ = copy_.emplace(request_).get(); }

  /// To wait out a delay, or to be cancelled, the `Stepper` must know the operations.
  std::span<Operation> first() {
    return delay_ == Delay::LeaveToCaller && check_.takeJointly() ? std::span<Operation>{} : check_.first();
  }

  Stepper::FollowUp next() {
    if (!verdict_) {
      if (const std::span<Operation> operations = check_.next(&permits_); !operations.empty()) return {operations};
      verdict_ = check_.verdict();
    }
    const Nanos delay = delay_ == Delay::WaitOut ? std::exchange(verdict_->delay, {}).count() : 0;
    isComplete_ = delay == 0;
    return {.delay = delay};
  }

  [[nodiscard]] bool mayAsk(const Operation& refused) const { return rules_->mayLookUp(refused); }

  /// A request that was cancelled gets a verdict with nothing to finish. Its rates are given back by the `Stepper`.
  Verdict takeResult() {
    if (verdict_ && isComplete_) return std::move(*verdict_);
    check_.returnPermits();
    return {.allowed = false};
  }

 private:
  std::shared_ptr<const RuleSet> rules_;
  Request request_;
  std::optional<OwnedRequest> copy_;
  Delay delay_;
  Check check_{*rules_, request_};
  PermitRequest permits_{rules_->clock()};
  std::optional<Verdict> verdict_;
  bool isComplete_ = false;  // any delay that it waits out is over too
};

}  // namespace ratekit::http::detail
