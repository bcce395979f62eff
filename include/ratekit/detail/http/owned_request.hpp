#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <ratekit/http/request.hpp>

namespace ratekit::http::detail {

/// A copy of a request and of all that it refers to, for a decision that outlasts the call which asked for it.
class OwnedRequest {
 public:
  explicit OwnedRequest(const Request& request)
      : headers_{request.headers.begin(), request.headers.end()}, request_{request} {
    request_.headers = headers_;
    const auto forEachText = [this](auto action) {
      for (std::string_view* text :
           {&request_.method, &request_.path, &request_.peer, &request_.encodedPath, &request_.query, &request_.host})
        action(*text);
      for (HeaderView& header : headers_) action(header.name), action(header.value);
    };
    std::size_t size = 0;
    forEachText([&size](std::string_view text) { size += text.size(); });
    bytes_.resize(size);
    forEachText([next = bytes_.data()](std::string_view& text) mutable {
      text = {next, text.copy(next, text.size())};
      next += text.size();
    });
  }
  OwnedRequest(const OwnedRequest&) = delete;
  OwnedRequest& operator=(const OwnedRequest&) = delete;
  ~OwnedRequest() = default;

  [[nodiscard]] const Request& get() const noexcept { return request_; }

 private:
  std::string bytes_;
  std::vector<HeaderView> headers_;
  Request request_;
};

}  // namespace ratekit::http::detail
