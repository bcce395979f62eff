#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include <ratekit/detail/front/http/stripes.hpp>
#include <ratekit/permit.hpp>

namespace ratekit::http::detail {

using namespace ratekit::detail;

enum class Outcome : std::uint8_t { Admitted, Refused, ShadowRefused, StoreDown };

/// What has become of one rule's requests. Thread-safe.
class Tally {
 public:
  void add(Outcome outcome) noexcept {
    stripes_.own().requests[static_cast<std::size_t>(outcome)].fetch_add(1, std::memory_order_relaxed);
  }

  [[nodiscard]] std::uint64_t sum(Outcome outcome) noexcept {
    std::uint64_t total = 0;
    for (const Counters& stripe : stripes_.all()) total += stripe.requests[static_cast<std::size_t>(outcome)];
    return total;
  }

  std::atomic<Count> inFlight{0};

 private:
  struct Counters {
    std::array<std::atomic<std::uint64_t>, 4> requests{};
  };

  Stripes<Counters> stripes_;
};

/// A permit whose places count as in flight in a tally.
class TalliedPermit {
 public:
  TalliedPermit(Permit permit, Count n, std::shared_ptr<Tally> tally) noexcept
      : permit_{std::move(permit)}, n_{n}, tally_{std::move(tally)} {
    tally_->inFlight += n_;
  }
  TalliedPermit(TalliedPermit&&) noexcept = default;
  TalliedPermit& operator=(TalliedPermit&&) = delete;
  ~TalliedPermit() { end(&Permit::release); }

  void end(void (Permit::*how)() noexcept) noexcept {
    if (tally_) std::exchange(tally_, nullptr)->inFlight -= n_;
    (permit_.*how)();
  }

 private:
  Permit permit_;
  Count n_;
  std::shared_ptr<Tally> tally_;
};

}  // namespace ratekit::http::detail
