#pragma once

#include <memory>
#include <utility>

#include <ratekit/detail/store/store.hpp>

namespace ratekit::detail {

/// The base of a store that only waiters ask: one limit, with one line.
class WaitOnlyStore : public Store {
 public:
  WaitOnlyStore(const WaitOnlyStore&) = delete;
  WaitOnlyStore& operator=(const WaitOnlyStore&) = delete;

  void locate(Operation& operation) final { operation.location = location_; }
  bool isSameLimit(const Operation& a, const Operation& b) final { return a.store == b.store; }
  std::shared_ptr<Line> openLine(const Operation& /*operation*/) final { return line_; }
  std::shared_ptr<Line> findLine(const Operation& /*operation*/) final { return line_; }

 protected:
  /// `site` is null in memory, where the store is asked under the lock of its line.
  explicit WaitOnlyStore(const void* site = nullptr) noexcept : location_{site, Location::alone} {}
  ~WaitOnlyStore() = default;

  [[nodiscard]] const std::shared_ptr<Line>& line() const noexcept { return line_; }
  void setLine(std::shared_ptr<Line> line) noexcept { line_ = std::move(line); }
  /// For one that lasts as long as the store.
  void setLine(Line& line) noexcept { line_ = {std::shared_ptr<void>{}, &line}; }

  [[nodiscard]] Operation takeOf(Count n, KeyRef key = {}) noexcept {
    Operation take{this, key, nullptr, Verb::Take, n};
    take.location = location_;
    return take;
  }

  /// These stores never admit with a delay.
  static void setAnswer(Operation& request, const Decision& decision) noexcept {
    request.terms->release = request.terms->now;
    request.result.decision = decision;
    request.result.amount = request.n;
    request.result.isApplied = true;
  }

 private:
  Location location_;
  std::shared_ptr<Line> line_;
};

}  // namespace ratekit::detail
