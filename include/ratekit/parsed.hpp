#pragma once

#include <optional>
#include <string>
#include <utility>

#include <ratekit/detail/vocabulary/fail.hpp>

namespace ratekit {

namespace detail {
/// Why a text was refused; converts to any `Parsed<T>`.
struct ParseError {
  std::string message;
};
}  // namespace detail

/// What `tryParse` returns: a value, or the reason why there is none.
template <class T>
class [[nodiscard]] Parsed {
 public:
  Parsed(T value) : value_{std::move(value)} {}                           // NOLINT(google-explicit-constructor)
  Parsed(detail::ParseError error) : error_{std::move(error.message)} {}  // NOLINT(google-explicit-constructor)

  explicit operator bool() const noexcept { return value_.has_value(); }

  /// Throws `std::invalid_argument` with `error()` if there is no value.
  [[nodiscard]] const T& value() const& {
    if (!value_) detail::throwInvalid(error_.c_str());
    return *value_;
  }
  [[nodiscard]] T value() const&& { return value(); }

  /// Empty if there is a value.
  [[nodiscard]] const std::string& error() const noexcept { return error_; }

 private:
  std::optional<T> value_;
  std::string error_;
};

}  // namespace ratekit
