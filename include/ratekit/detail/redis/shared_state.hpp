#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <ratekit/clock/any_clock.hpp>
#include <ratekit/detail/keyed/keyed_store.hpp>
#include <ratekit/detail/redis/call_tally.hpp>
#include <ratekit/detail/redis/fallback.hpp>
#include <ratekit/detail/redis/key_name.hpp>
#include <ratekit/detail/redis/lines.hpp>
#include <ratekit/detail/redis/prepayment.hpp>
#include <ratekit/detail/redis/remembered_refusals.hpp>
#include <ratekit/detail/redis/script_sender.hpp>
#include <ratekit/redis/options.hpp>

namespace ratekit::redis::detail {

/// What a limiter shares with its copies, and with the rules that take its place on a reload.
class SharedState {
 public:
  SharedState(Transport& transport, const Policy& policy, const std::optional<AnyClock>& supplied, Options chosen)
      : options{std::move(chosen)},
        clock{supplied.value_or(AnyClock{})},
        isClockSupplied{supplied.has_value()},
        sender{transport, options} {
    std::shared_ptr<Store> standIn;
    if (options.onFailure.value == OnFailure::Local) {
      // In place of the server's clock, one with the same windows and calendar.
      standIn = std::make_shared<KeyedStore<std::string, AnyClock>>(
          PolicyAccess::settings(policy), supplied.value_or(std::chrono::system_clock{}), KeyedOptions{});
    }
    if (options.onFailure.value != OnFailure::Closed) fallback.emplace(standIn, ClockRef{clock}, !supplied);
    if (const Count batch = checkedCount("prepay", options.prepay); batch > 1) {
      prepayment.emplace(ClockRef{clock}, batch, checkedPeriod("prepayFor", options.prepayFor));
    }
    if (options.name == "default") watchForAccidentalSharing(transport, policy);
  }

  void validate(const Policy& policy) const {
    const Nanos period = policy.rate().period().count();
    if (period % 1000 != 0 && policy.algorithm() != AlgorithmKind::Unlimited) {
      fail("the period is ", period, " ns; Redis keeps time in whole microseconds");
    }
    if (isClockSupplied) settingsFor(policy, clock.get());
  }

  const Options options;
  const ClockHolder<AnyClock> clock;
  const bool isClockSupplied;
  ScriptSender sender;
  Lines<> lines;
  CallTally calls;
  RememberedRefusals refusals{ClockRef{clock}, options.rememberRefusals};
  std::optional<Prepayment> prepayment;
  std::optional<Fallback> fallback;

 private:
  /// Two limiters whose authors left out the name would share one count without knowing it.
  void watchForAccidentalSharing(Transport& transport, const Policy& policy) {
    unnamed_ =
        std::make_shared<UnnamedLimiter>(UnnamedLimiter{keyName("", policy, "", options.colocate), policy.toString()});
    const std::optional<std::string> other = TransportAccess::unnamed(transport).add(unnamed_);
    if (!other) return;
    sender.complain("the limiters of " + *other + " and " + policy.toString() +
                    " both have the default name, and so share one count for each key; give each a name of its own");
  }

  std::shared_ptr<UnnamedLimiter> unnamed_;
};

}  // namespace ratekit::redis::detail
