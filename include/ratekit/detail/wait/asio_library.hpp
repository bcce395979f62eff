#pragma once

// Picks Boost.Asio or standalone Asio for this source file, as `detail::asio` and `detail::ErrorCode`.
//
// Another file of the program may pick the other. So whatever depends on the choice, and does not have an Asio type
// among its parameters, must lie in the inline namespace RATEKIT_ASIO_NAMESPACE, which keeps the two apart at link
// time.
//
// ASIO_STANDALONE is no guide: Asio defines it itself, so a file on Boost has it too if some library brings Asio in.

#if defined(RATEKIT_STANDALONE_ASIO) || defined(RATEKIT_USES_STANDALONE_ASIO)

#define RATEKIT_USES_STANDALONE_ASIO
#define RATEKIT_ASIO_NAMESPACE on_standalone_asio

#include <asio/any_io_executor.hpp>
#include <asio/associated_allocator.hpp>
#include <asio/associated_cancellation_slot.hpp>
#include <asio/async_result.hpp>
#include <asio/bind_cancellation_slot.hpp>
#include <asio/dispatch.hpp>
#include <asio/error.hpp>
#include <asio/executor_work_guard.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>

namespace ratekit::detail {
inline namespace RATEKIT_ASIO_NAMESPACE {
namespace asio = ::asio;
using ErrorCode = asio::error_code;
}  // namespace RATEKIT_ASIO_NAMESPACE
}  // namespace ratekit::detail

#else

#define RATEKIT_USES_BOOST_ASIO
#define RATEKIT_ASIO_NAMESPACE on_boost_asio

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/associated_allocator.hpp>
#include <boost/asio/associated_cancellation_slot.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/dispatch.hpp>
#include <boost/asio/error.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

namespace ratekit::detail {
inline namespace RATEKIT_ASIO_NAMESPACE {
namespace asio = boost::asio;
using ErrorCode = boost::system::error_code;
}  // namespace RATEKIT_ASIO_NAMESPACE
}  // namespace ratekit::detail

#endif
