#pragma once

#include <memory>
#include <optional>
#include <span>
#include <tuple>
#include <utility>

#include <ratekit/detail/http/check.hpp>
#include <ratekit/detail/http/owned_request.hpp>
#include <ratekit/detail/keyed/lists/async_calls.hpp>

namespace ratekit::http::detail {

/// One request on its way to a verdict, on an executor.
class Admission {
 public:
  Admission(std::shared_ptr<const RuleSet> rules, const Request& request)
      : rules_{std::move(rules)}, request_{request} {}

  template <class Handler>
  static void start(const boost::asio::any_io_executor& executor, const std::shared_ptr<Admission>& job,
                    Handler handler) {
    Completion<> completion{executor, std::move(handler), [job] { return std::tuple{job->takeVerdict()}; }};
    const auto then = [&own = *job] { return own.next(); };
    const auto mayAsk = [&own = *job](const Operation& refused) { return own.rules_->mayLookUp(refused); };
    std::make_shared<AsyncWait>(executor, job, std::move(completion), AsyncWait::OnCancel::CompleteAtOnce)
        ->apply(job->check_.first(), then, mayAsk);
  }

 private:
  AsyncWait::FollowUp next() {
    if (!verdict_) {
      if (const std::span<Operation> operations = check_.next(); !operations.empty()) return {operations};
      verdict_ = check_.verdict();
    }
    const Nanos delay = std::exchange(verdict_->delay, {}).count();
    isComplete_ = delay == 0;
    return {.delay = delay};
  }

  /// A request that was cancelled gets a verdict with nothing to finish. Its rates are given back by the `AsyncWait`.
  Verdict takeVerdict() {
    if (verdict_ && isComplete_) return std::move(*verdict_);
    check_.returnPermits();
    return {.allowed = false};
  }

  std::shared_ptr<const RuleSet> rules_;
  OwnedRequest request_;
  Check check_{*rules_, request_.get()};
  std::optional<Verdict> verdict_;
  bool isComplete_ = false;  // its delay is over too
};

}  // namespace ratekit::http::detail
