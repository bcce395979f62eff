#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include <ratekit/detail/http/stripes.hpp>
#include <ratekit/permit.hpp>

namespace ratekit::http::detail {

using namespace ratekit::detail;

enum class Outcome : std::uint8_t { Admitted, Refused, ShadowRefused, StoreDown };

/// What has become of one rule's requests. Thread-safe.
class Tally {
 public:
  Tally() = default;
  Tally(const Tally&) = delete;
  Tally& operator=(const Tally&) = delete;
  ~Tally() { delete stripes_.load(); }

  void add(Outcome outcome) {
    Stripes<Counters>* stripes = stripes_.load(std::memory_order_acquire);
    if (stripes == nullptr) [[unlikely]] {
      stripes = makeStripes();
    }
    stripes->own().requests[static_cast<std::size_t>(outcome)].fetch_add(1, std::memory_order_relaxed);
  }

  [[nodiscard]] std::uint64_t sum(Outcome outcome) noexcept {
    Stripes<Counters>* stripes = stripes_.load(std::memory_order_acquire);
    if (stripes == nullptr) return 0;
    std::uint64_t total = 0;
    for (const Counters& stripe : stripes->all()) total += stripe.requests[static_cast<std::size_t>(outcome)];
    return total;
  }

  std::atomic<Count> inFlight{0};

 private:
  struct Counters {
    std::array<std::atomic<std::uint64_t>, 4> requests{};
  };

  RATEKIT_DETAIL_NOINLINE Stripes<Counters>* makeStripes() {
    auto made = std::make_unique<Stripes<Counters>>();
    Stripes<Counters>* found = nullptr;
    return stripes_.compare_exchange_strong(found, made.get()) ? made.release() : found;
  }

  std::atomic<Stripes<Counters>*> stripes_{nullptr};  // made for the first request, since many rules never get one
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
