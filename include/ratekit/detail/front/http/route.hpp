#pragma once

#include <string>
#include <string_view>

#include <ratekit/detail/vocabulary/percent.hpp>
#include <ratekit/http/request.hpp>

namespace ratekit::http::detail {

/// The next segment of a path, however many slashes lead to it. Empty at the end.
constexpr std::string_view takeSegment(std::string_view& path) noexcept {
  takeWhile(path, [](char c) { return c == '/'; });
  return takeUntil(path, '/');
}

/// One spelling for all that a router might take for the same: small letters, and no empty, "." or ".." segments.
inline std::string normalPath(std::string_view path) {
  std::string normal;
  for (std::string_view segment; !(segment = takeSegment(path)).empty();) {
    if (segment == "..") {
      normal.resize(normal.empty() ? 0 : normal.rfind('/'));
    } else if (segment != ".") {
      normal += '/';
      for (const char c : segment) normal += toLower(c);
    }
  }
  if (normal.empty()) normal += '/';
  return normal;
}

/// A request line may hold a whole URL in place of a path.
constexpr std::string_view withoutOrigin(std::string_view target) noexcept {
  const std::size_t scheme = target.starts_with('/') ? std::string_view::npos : target.find("://");
  return scheme == std::string_view::npos ? target : target.substr(least(target.find('/', scheme + 3), target.size()));
}

/// The decoded path of a request line's target.
inline std::string pathOfTarget(std::string_view target) {
  return percentDecoded(withoutOrigin(target.substr(0, target.find_first_of("?#"))));
}

/// Routers answer HEAD with the handler for GET.
constexpr std::string_view routedMethod(std::string_view method) noexcept {
  return equalsIgnoringCase(method, "HEAD") ? "GET" : method;
}

/// Which requests a rule is for.
class Route {
 public:
  Route(std::string_view method, std::string_view pattern) : method_{trim(method)} {
    if (method_ == "*") method_.clear();
    std::string_view odd = method_;
    takeWhile(odd, [](char c) { return isLetter(c) || c == '-'; });
    if (!odd.empty()) fail("the method ", quote(method), " is not one word such as GET; use one rule for each method");

    pattern = trim(pattern);
    if (pattern.empty() || pattern == "*") return;
    bool valid = pattern.starts_with('/');
    for (std::string_view rest = pattern, segment; !(segment = takeSegment(rest)).empty();) {
      valid =
          valid && (segment == "*" || (segment.find_first_of("*?{(") == std::string_view::npos && segment[0] != ':'));
    }
    if (!valid)
      fail("the path ", quote(pattern), " is not one such as /login or /users/*/posts, where * is a whole segment");
    pattern_ = normalPath(percentDecoded(pattern));
  }

  /// Some routers resolve ".." and some do not, so a path is tried both ways.
  [[nodiscard]] bool matches(const Request& request) const {
    if (!method_.empty() && !equalsIgnoringCase(method_, request.method) &&
        !equalsIgnoringCase(method_, routedMethod(request.method))) {
      return false;
    }
    return pattern_.empty() || matchesPath(request.path) ||
           (request.path.find('.') != std::string_view::npos && matchesPath(normalPath(request.path)));
  }

 private:
  [[nodiscard]] bool matchesPath(std::string_view path) const noexcept {
    for (std::string_view pattern = pattern_, wanted; !(wanted = takeSegment(pattern)).empty();) {
      if (wanted == "*" && pattern.empty()) return true;
      const std::string_view segment = takeSegment(path);
      if (wanted == "*" ? segment.empty() : !equalsIgnoringCase(wanted, segment)) return false;
    }
    return takeSegment(path).empty();
  }

  std::string method_;   // empty for any
  std::string pattern_;  // likewise
};

}  // namespace ratekit::http::detail
