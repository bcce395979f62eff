#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <ratekit/detail/http/route.hpp>
#include <ratekit/detail/vocabulary/small_vector.hpp>

namespace ratekit::http::detail {

/// Finds the routes that a request matches. Their paths form a tree of segments, so the others cost next to nothing.
class RouteTable {
 public:
  using Matches = SmallVector<std::size_t, 8>;

  /// Routes are numbered from 0, as they are added.
  RATEKIT_DETAIL_COLD void add(std::string_view method, std::string_view pattern) {
    pattern = checkedPattern(pattern);
    methods_.push_back(checkMethods(method));
    insert(decoded_, normalPath(percentDecoded(pattern)));
    insert(bySegment_, normalPath(decodedBySegment(pattern)));
  }

  /// In order, each once. Routers differ in how they read a path, so it matches if any of their readings does.
  [[nodiscard]] std::span<const std::size_t> find(const Request& request, Matches& matches) const {
    walkEachReading(decoded_, request.path, matches);
    if (request.encodedPath.find('%') != std::string_view::npos) {
      walkEachReading(bySegment_, decodedBySegment(request.encodedPath), matches);
    }
    const std::span<std::size_t> found = matches.items();
    if (!std::is_sorted(found.begin(), found.end())) std::sort(found.begin(), found.end());
    const auto end = std::remove_if(found.begin(), std::unique(found.begin(), found.end()),
                                    [&](std::size_t route) { return !covers(methods_[route], request.method); });
    return {found.begin(), end};
  }

 private:
  /// Any order in which letter case does not count. Sizes go first, since they are the quickest to compare.
  struct SegmentOrder {
    using is_transparent = void;  // NOLINT(readability-identifier-naming)
    bool operator()(std::string_view a, std::string_view b) const noexcept {
      if (a.size() != b.size()) return a.size() < b.size();
      for (std::size_t i = 0; i < a.size(); ++i) {
        if (toLower(a[i]) != toLower(b[i])) return toLower(a[i]) < toLower(b[i]);
      }
      return false;
    }
  };

  struct Node;
  using Children = std::map<std::string, std::unique_ptr<Node>, SegmentOrder>;

  struct Node {
    std::vector<std::size_t> ending;    // the routes whose path ends here
    std::vector<std::size_t> covering;  // those that end here with a star, which covers all that follows
    Children whole;
    Children starred;  // by what precedes the star
    std::set<std::size_t> starredSizes;

    /// Whether the rest of a path makes no difference.
    [[nodiscard]] bool isIndifferent() const noexcept { return whole.empty() && starred.empty() && ending.empty(); }
  };

  static bool covers(std::string_view wanted, std::string_view method) noexcept {
    return wanted.empty() || isOneOf(method, wanted) || isOneOf(routedMethod(method), wanted);
  }

  RATEKIT_DETAIL_COLD void insert(Node& root, std::string_view pattern) const {
    const bool isCovering = pattern.ends_with('*');
    if (pattern.ends_with("/*")) pattern.remove_suffix(2);  // so "/api/*" covers "/api" too
    Node* node = &root;
    for (std::string_view segment; !(segment = takeSegment(pattern)).empty();) {
      const bool isStarred = segment.ends_with('*');
      if (isStarred) segment.remove_suffix(1);
      if (isStarred) node->starredSizes.insert(segment.size());
      std::unique_ptr<Node>& child = (isStarred ? node->starred : node->whole)[std::string{segment}];
      if (!child) child = std::make_unique<Node>();
      node = child.get();
    }
    (isCovering ? node->covering : node->ending).push_back(methods_.size() - 1);
  }

  /// As it is and with "." and ".." resolved; whole, as a router reads it, and up to a NUL, as the file system does.
  static void walkEachReading(const Node& root, std::string_view path, Matches& matches) {
    walk(root, path, matches);
    if (root.isIndifferent()) return;
    if (path.find("/.") != std::string_view::npos || path.starts_with('.')) walk(root, normalPath(path), matches);
    if (beforeNul(path).size() < path.size()) walkEachReading(root, beforeNul(path), matches);
  }

  static void walk(const Node& node, std::string_view path, Matches& matches) {
    for (const std::size_t route : node.covering) matches.add(route);
    if (node.isIndifferent()) return;
    const std::string_view segment = takeSegment(path);
    if (segment.empty()) {
      for (const std::size_t route : node.ending) matches.add(route);
      return;
    }
    const auto follow = [&](const Children& children, std::string_view name) {
      if (const auto child = children.find(name); child != children.end()) walk(*child->second, path, matches);
    };
    follow(node.whole, segment);
    for (const std::size_t size : node.starredSizes) {
      if (size <= segment.size()) follow(node.starred, segment.substr(0, size));
    }
  }

  std::vector<std::string> methods_;
  Node decoded_;
  Node bySegment_;  // for routers that split a path before they decode it
};

}  // namespace ratekit::http::detail
