#pragma once

#include <memory>
#include <span>
#include <utility>

#include <ratekit/detail/front/async_calls.hpp>
#include <ratekit/detail/front/http/check.hpp>
#include <ratekit/detail/front/http/owned_request.hpp>

namespace ratekit::http::detail {

/// One request on its way to a verdict, on an executor.
struct Admission {
  Admission(std::shared_ptr<const RuleSet> by, const Request& given) : rules{std::move(by)}, request{given} {}

  static void start(const boost::asio::any_io_executor& executor, const std::shared_ptr<Admission>& job,
                    Completion<> completion) {
    const auto then = [&own = *job]() -> AsyncWait::FollowUp {
      if (const std::span<Operation> next = own.check.next(); !next.empty()) return {next};
      own.result = own.check.verdict();
      return {.delay = std::exchange(own.result.delay, {}).count()};
    };
    const auto mayAsk = [&own = *job](const Operation& refused) { return own.rules->mayLookUp(refused); };
    std::make_shared<AsyncWait>(executor, job, std::move(completion), AsyncWait::OnCancel::CompleteAtOnce)
        ->apply(job->check.first(), then, mayAsk);
  }

  std::shared_ptr<const RuleSet> rules;
  OwnedRequest request;
  Check check{*rules, request.get()};
  Verdict result{.allowed = false};  // stays so if it is cancelled before Redis answers
};

}  // namespace ratekit::http::detail
