#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <ratekit/detail/http/clients.hpp>
#include <ratekit/detail/http/headers.hpp>
#include <ratekit/detail/http/open_charges.hpp>
#include <ratekit/detail/http/rule_limit.hpp>
#include <ratekit/detail/http/tally.hpp>
#include <ratekit/http/rule.hpp>

namespace ratekit::http::detail {

inline int checkedStatus(std::int64_t status) {
  if (status < 100 || status > 599) fail("the status to count is ", status, "; expected 100 to 599");
  return static_cast<int>(status);
}

inline void requireFitForWorkInFlight(const Rule& rule) {
  if (rule.limiter.limitsWorkInFlight() && (rule.plan || rule.settles || !rule.countStatus.empty())) {
    fail("the rule ", quote(rule.name),
         " limits work in flight, and so can have no plan and cannot settle or count by status");
  }
}

/// A rule that is checked, and has somewhere to keep its counts.
struct PreparedRule {
  /// `before` is the rule of the same name that it replaces, if any.
  RATEKIT_DETAIL_COLD PreparedRule(const Rule& rule, const Options& options, const PreparedRule* before)
      : given{rule},
        limit{given.limiter, options.clock, rule.settles || !rule.countStatus.empty(),
              before != nullptr ? &before->limit : nullptr},
        quotedName{detail::quotedName(rule.name)},
        tally{before != nullptr ? before->tally : std::make_shared<Tally>()} {
    requireFitForWorkInFlight(rule);
    for (const std::string& block : rule.exemptAddresses) exemptBlocks.push_back(Network::parse(block).value());
    for (const int status : rule.countStatus) checkedStatus(status);
    if (rule.settles || !rule.countStatus.empty()) {
      ticket = std::make_shared<TicketTerms>(TicketTerms{rule.name, rule.countStatus, limit.storeFor(nullptr)});
    }
  }

  PreparedRule(const PreparedRule&) = delete;
  PreparedRule& operator=(const PreparedRule&) = delete;
  RATEKIT_DETAIL_COLD ~PreparedRule() = default;

  /// `sender()` is asked only where the rule's own function gives no key.
  [[nodiscard]] std::string keyOf(const Request& request, const Clients& clients, std::invocable auto sender) const {
    std::string key = given.key ? given.key(request) : std::string{};
    if (key.empty()) clients.appendKey(key, sender());
    if (key.size() > maxKeyBytes) key = digestOf(key);
    return key;
  }

  Rule given;
  RuleLimit limit;
  std::string quotedName;
  std::shared_ptr<Tally> tally;
  std::vector<Network> exemptBlocks;
  std::shared_ptr<const TicketTerms> ticket;  // if its charges can change once they are taken
};

}  // namespace ratekit::http::detail
