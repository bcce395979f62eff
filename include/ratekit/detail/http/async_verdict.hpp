#pragma once

#include <concepts>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include <ratekit/detail/http/open_charges.hpp>
#include <ratekit/detail/wait/callback_run.hpp>
#include <ratekit/http/verdict.hpp>

// The members of `Verdict` that do not wait. They are not virtual, so that only a program that calls them has their
// code.

namespace ratekit::http {

namespace detail {

/// A settlement, as the job of a `CallbackRun`.
class Settling {
 public:
  explicit Settling(std::shared_ptr<Adjustments> adjustments) noexcept : adjustments_{std::move(adjustments)} {}

  [[nodiscard]] std::span<Operation> first() const noexcept { return adjustments_->operations; }
  [[nodiscard]] Stepper::FollowUp next() const noexcept {
    adjustments_->conclude();
    return {};
  }
  static bool mayAsk(const Operation& /*refused*/) noexcept { return true; }
  static void keepArguments() noexcept {}
  [[nodiscard]] bool takeResult() const noexcept { return adjustments_->isConfirmed(); }

 private:
  std::shared_ptr<Adjustments> adjustments_;
};

/// Frees the verdict's places without waiting, and returns what is to be given back, if anything.
inline std::shared_ptr<Adjustments> beginFinish(const Verdict& verdict, int status) {
  OpenCharges* const open = OpenCharges::of(verdict);
  if (open == nullptr) return nullptr;
  open->freePlaces(status, PermitAccess::releaseAsync, PermitAccess::dropAsync);
  return open->prepareGiveBack(status);
}

}  // namespace detail

template <std::invocable<bool> Done>
void Verdict::finishAsync(int responseStatus, Done done) const {
  if (auto giveBack = detail::beginFinish(*this, responseStatus)) {
    detail::CallbackRun<detail::Settling, Done>::start(std::move(done), std::move(giveBack));
  } else {
    std::move(done)(true);
  }
}

template <std::invocable<bool> Done>
void Verdict::settleAsync(std::string_view rule, detail::CountArg cost, Done done) const {
  detail::CallbackRun<detail::Settling, Done>::start(
      std::move(done), detail::OpenCharges::prepare(detail::OpenCharges::of(*this), rule, cost));
}

}  // namespace ratekit::http
