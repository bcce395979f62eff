#pragma once

#include <memory>
#include <utility>

#include <ratekit/detail/front/async_calls.hpp>
#include <ratekit/detail/front/http/owned_request.hpp>
#include <ratekit/detail/front/http/rule_set.hpp>

namespace ratekit::http::detail {

/// One request on its way to a verdict, on an executor.
struct Admission {
  Admission(std::shared_ptr<const RuleSet> by, const Request& given) : rules{std::move(by)}, request{given} {
    rules->listCharges(request.get(), charges);
  }

  static void start(const boost::asio::any_io_executor& executor, const std::shared_ptr<Admission>& job,
                    Completion<> completion) {
    const auto then = [&own = *job, wallClock = job->rules->wallClock()] {
      own.result = own.rules->verdictOn(own.request.get(), own.charges, wallClock);
      return AsyncWait::FollowUp{std::exchange(own.result.delay, {}).count(), own.charges.mustUndo};
    };
    const auto mayAsk = [&own = *job](const Operation& refused) { return own.rules->mayLookUp(refused); };
    std::make_shared<AsyncWait>(executor, job, std::move(completion), AsyncWait::OnCancel::CompleteAtOnce)
        ->apply(job->charges.operations(), then, mayAsk);
  }

  std::shared_ptr<const RuleSet> rules;
  OwnedRequest request;
  Charges charges;
  Verdict result{.allowed = false};  // stays so if it is cancelled before Redis answers
};

}  // namespace ratekit::http::detail
