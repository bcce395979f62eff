#pragma once

#include <concepts>
#include <memory>
#include <tuple>
#include <utility>

#include <ratekit/detail/vocabulary/on_exit.hpp>
#include <ratekit/detail/wait/asio_library.hpp>

namespace ratekit::detail {
inline namespace RATEKIT_ASIO_NAMESPACE {

/// An Asio handler of `void(error_code, Values...)`, whatever its type, with its executor, allocator and cancellation.
template <class... Values>
class Completion {
 public:
  /// `finish(values...)` may turn the values into those that the handler takes, as a tuple.
  template <class Handler, class Finish>
  Completion(const asio::any_io_executor& executor, Handler handler, Finish finish)
      : slot_{asio::get_associated_cancellation_slot(handler)} {
    using Held = Holder<Handler, Finish>;
    typename Held::Allocator allocator{asio::get_associated_allocator(handler)};
    Held* memory = Held::Traits::allocate(allocator, 1);
    OnExit giveUp{[&] { Held::Traits::deallocate(allocator, memory, 1); }};
    held_.reset(std::construct_at(memory, executor, std::move(handler), std::move(finish)));
    giveUp.dismiss();
  }

  template <class Handler>
  Completion(const asio::any_io_executor& executor, Handler handler)
      : Completion{executor, std::move(handler), [](Values... values) { return std::tuple{std::move(values)...}; }} {}

  void onCancel(std::invocable auto action) {
    if (slot_.is_connected()) slot_.assign([action](asio::cancellation_type /*any*/) { action(); });
  }

  /// Calls the handler on its executor, once. The caller runs on the operation's executor.
  void complete(ErrorCode error, Values... values) { held_.release()->complete(error, std::move(values)...); }

 private:
  struct AnyHolder {
    virtual void complete(ErrorCode error, Values... values) = 0;
    virtual void destroy() noexcept = 0;

   protected:
    ~AnyHolder() = default;
  };

  template <class Handler, class Finish>
  struct Holder final : AnyHolder {
    using Traits =
        typename std::allocator_traits<asio::associated_allocator_t<Handler>>::template rebind_traits<Holder>;
    using Allocator = typename Traits::allocator_type;

    Holder(const asio::any_io_executor& executor, Handler given, Finish finishing)
        : allocator{asio::get_associated_allocator(given)},
          work{asio::get_associated_executor(given, executor)},
          handler{std::move(given)},
          finish{std::move(finishing)} {}

    /// Asio's rule: the handler's memory is free before the handler runs.
    void complete(ErrorCode error, Values... values) override {
      OnExit release{[this] { destroy(); }};
      const auto guard = std::move(work);
      auto call = [target = std::move(handler), error, results = finish(std::move(values)...)]() mutable {
        asio::get_associated_cancellation_slot(target).clear();
        std::apply([&](auto&... each) { std::move(target)(error, std::move(each)...); }, results);
      };
      release.dismiss();
      destroy();
      asio::dispatch(guard.get_executor(), std::move(call));
    }

    void destroy() noexcept override {
      Allocator own = allocator;
      std::destroy_at(this);
      Traits::deallocate(own, this, 1);
    }

    Allocator allocator;
    asio::executor_work_guard<asio::associated_executor_t<Handler, asio::any_io_executor>> work;
    Handler handler;
    Finish finish;
  };

  struct Destroy {
    void operator()(AnyHolder* held) const noexcept { held->destroy(); }
  };

  asio::cancellation_slot slot_;
  std::unique_ptr<AnyHolder, Destroy> held_;
};

/// What starts an operation. It names its executor, which adaptors such as `cancel_after` ask for.
template <class Start>
struct Initiation {
  using executor_type = asio::any_io_executor;
  // NOLINTNEXTLINE(readability-identifier-naming)
  [[nodiscard]] executor_type get_executor() const noexcept { return executor; }

  template <class Handler, class... Arguments>
  void operator()(Handler&& handler, Arguments&&... arguments) const {
    start(executor, std::forward<Handler>(handler), std::forward<Arguments>(arguments)...);
  }

  executor_type executor;
  Start start;
};

template <class Start>
Initiation(asio::any_io_executor, Start) -> Initiation<Start>;

}  // namespace RATEKIT_ASIO_NAMESPACE
}  // namespace ratekit::detail
