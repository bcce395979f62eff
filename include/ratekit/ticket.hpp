#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>

#include <ratekit/detail/keyed/lists/settlement.hpp>

namespace ratekit {

namespace detail {
struct TicketAccess;
}  // namespace detail

/// What `takeAll` returns: a decision, and the way to correct estimated costs once the true ones are known.
/// Move-only. Destroying it keeps the charge, and a need whose limiter is gone settles as nothing.
class Ticket {
 public:
  /// A refused ticket, of no needs.
  Ticket() noexcept = default;

  explicit operator bool() const noexcept { return decision_.allowed; }
  [[nodiscard]] const Decision& decision() const noexcept { return decision_; }

  /// Tells the true cost of the need at `index`. Above the estimate the rest is charged; below it, what still counts is
  /// given back. Throws on a bad index or cost, or a need that is settled. False if a store did not confirm the change;
  /// then `isSettled` tells whether to try again. A refused ticket took nothing, and settles nothing.
  bool settle(detail::CountArg index, detail::CountArg cost) { return prepare(index, cost)->apply(); }

  /// Settles at 0 every need that is not settled yet, and was not told a higher cost. It can be called again.
  bool cancel() { return settlement_.cancel()->apply(); }

  /// False while the need can be settled: at first, and after an attempt that is known to have changed nothing. An
  /// attempt that may have reached the store is never repeated. Throws on a bad index.
  [[nodiscard]] bool isSettled(detail::CountArg index) const {
    return settlement_.isSettled(checkedIndex("isSettled", index));
  }

 private:
  friend detail::TicketAccess;

  [[nodiscard]] std::size_t checkedIndex(const char* verb, detail::CountArg index) const {
    if (index.value < 0 || index.value >= size_) {
      detail::fail(verb, " was given the index ", index.value, "; the ticket has ", size_, " needs, from 0");
    }
    return static_cast<std::size_t>(index.value);
  }

  std::shared_ptr<detail::Adjustments> prepare(detail::CountArg index, detail::CountArg cost) {
    const std::size_t checked = checkedIndex("settle", index);
    return settlement_.settle(checked, detail::checkedAmount("settle", cost));
  }

  Decision decision_;
  detail::Count size_ = 0;
  detail::Settlement settlement_;
};

namespace detail {

struct TicketAccess {
  /// Operations for `needs`, whose receipts go to `ticket`.
  static std::vector<Operation> open(Ticket& ticket, std::span<const Need> needs) {
    std::vector<Operation> operations = operationsOf(needs);
    ticket.size_ = static_cast<Count>(needs.size());
    for (std::size_t i = 0; i < needs.size(); ++i) ticket.settlement_.add(needs[i], operations[i]);
    operations.resize(arrangeNeeds(operations).size());
    return operations;
  }

  static void close(Ticket& ticket, std::span<const Operation> applied) noexcept {
    ticket.decision_ = summarize(applied);
    Settlement::record(applied);
    if (!ticket) ticket.settlement_ = {};
  }

  static auto prepare(Ticket& ticket, CountArg index, CountArg cost) { return ticket.prepare(index, cost); }
};

}  // namespace detail

/// `decideAll`, for costs that are estimates.
[[nodiscard]] inline Ticket takeAll(std::span<const Need> needs) {
  Ticket ticket;
  std::vector<detail::Operation> operations = detail::TicketAccess::open(ticket, needs);
  detail::applyAll(operations);
  detail::TicketAccess::close(ticket, operations);
  return ticket;
}

template <std::same_as<Need>... More>
[[nodiscard]] Ticket takeAll(const Need& first, const More&... more) {
  return takeAll(std::array{first, more...});
}

}  // namespace ratekit
