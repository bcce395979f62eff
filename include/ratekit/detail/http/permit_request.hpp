#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include <ratekit/detail/http/permit_gate.hpp>
#include <ratekit/detail/wait/wait_only_store.hpp>

namespace ratekit::http::detail {

/// Taking a permit as an operation, so that a check which must not block can wait for a lease as it does for a rate.
/// It serves one permit after another. One that nobody collects is released with it.
class PermitRequest final : public WaitOnlyStore {
 public:
  explicit PermitRequest(ClockRef clock) noexcept : WaitOnlyStore{this}, clock_{clock} {}

  /// What to apply. The gate and the key must last until then.
  std::span<Operation> ask(const PermitGate& gate, std::string_view key, Count n) noexcept {
    gate_ = &gate;
    operation_ = takeOf(n, KeyRef::of(key));
    return {&operation_, 1};
  }

  /// From `ask` until `collect`.
  [[nodiscard]] bool isOpen() const noexcept { return gate_ != nullptr; }

  Permit collect() noexcept {
    gate_ = nullptr;
    return std::move(permit_);
  }

 private:
  void apply(std::span<Operation> /*operations*/) override {
    operation_.result.isApplied = true;
    permit_ = gate_->tryAcquire(operation_.key.text(), operation_.n);
  }

  std::unique_ptr<RemoteCall> start(std::span<Operation> /*operations*/, Signal& signal) override {
    operation_.result.isApplied = true;  // nobody looks before the call is over, and the permit has the outcome
    return gate_->start(operation_.key.text(), operation_.n, permit_, signal);
  }

  ClockRef clockOf(const Operation& /*operation*/) override { return clock_; }

  ClockRef clock_;
  const PermitGate* gate_ = nullptr;
  Operation operation_;
  Permit permit_;
};

}  // namespace ratekit::http::detail
