#pragma once

#include <algorithm>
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

/// Removes the next segment if it is `wanted`, in any case. A NUL ends a segment as a slash does.
constexpr bool skipSegment(std::string_view& path, std::string_view wanted) noexcept {
  takeWhile(path, [](char c) { return c == '/'; });
  if (!equalsIgnoringCase(path.substr(0, wanted.size()), wanted)) return false;
  path.remove_prefix(wanted.size());
  return path.empty() || path.front() == '/' || path.front() == '\0';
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

/// The path of a request line's target, not yet decoded.
constexpr std::string_view pathOfTarget(std::string_view target) noexcept {
  return withoutOrigin(target.substr(0, target.find_first_of("?#")));
}

/// What is left of a path that goes to the file system, where a NUL ends it.
constexpr std::string_view beforeNul(std::string_view path) noexcept { return path.substr(0, path.find('\0')); }

/// Decodes each segment by itself. A slash that comes out is written as %2F again, so it stays inside its segment.
inline std::string decodedBySegment(std::string_view encodedPath) {
  std::string path;
  for (std::string_view segment; !(segment = takeSegment(encodedPath)).empty();) {
    path += '/';
    for (const char c : percentDecoded(segment)) path += c == '/' ? "%2F" : std::string_view{&c, 1};
  }
  return path;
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
    if (!std::all_of(method_.begin(), method_.end(), [](char c) { return isLetter(c) || c == '-'; })) {
      fail("the method ", quote(method), " is not one word such as GET; use one rule for each method");
    }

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
    patternBySegment_ = normalPath(decodedBySegment(pattern));
  }

  /// Routers differ in how they read a path, so it matches if any of their readings does.
  [[nodiscard]] bool matches(const Request& request) const {
    if (!method_.empty() && !equalsIgnoringCase(method_, request.method) &&
        !equalsIgnoringCase(method_, routedMethod(request.method))) {
      return false;
    }
    if (pattern_.empty() || matchesPath(pattern_, request.path)) return true;
    return request.encodedPath.find('%') != std::string_view::npos &&
           matchesPath(patternBySegment_, decodedBySegment(request.encodedPath));
  }

 private:
  static bool matchesPath(std::string_view pattern, std::string_view path) {
    return matchesSegments(pattern, path) ||
           (path.find('.') != std::string_view::npos && matchesResolved(pattern, path));
  }

  /// With "." and ".." resolved: as a router does it, and as the file system does, which stops at a NUL.
  static bool matchesResolved(std::string_view pattern, std::string_view path) {
    const std::string_view fileName = beforeNul(path);
    return matchesSegments(pattern, normalPath(path)) ||
           (fileName.size() < path.size() && matchesSegments(pattern, normalPath(fileName)));
  }

  static bool matchesSegments(std::string_view pattern, std::string_view path) noexcept {
    for (std::string_view wanted; !(wanted = takeSegment(pattern)).empty();) {
      if (wanted == "*" && pattern.empty()) return true;
      if (wanted == "*" ? takeSegment(path).empty() : !skipSegment(path, wanted)) return false;
    }
    return beforeNul(takeSegment(path)).empty();
  }

  std::string method_;   // empty for any
  std::string pattern_;  // empty for any
  std::string patternBySegment_;
};

}  // namespace ratekit::http::detail
