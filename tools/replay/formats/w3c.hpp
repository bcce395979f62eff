#pragma once

#include <algorithm>
#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "fields.hpp"

namespace replay {

/// The W3C extended format of IIS and CloudFront, where a "#Fields:" line names the fields of the lines below it.
class W3cFormat {
 public:
  /// Returns whether `text` is a directive.
  bool readDirective(std::string_view text) {
    const std::string name = text::lowercase(text::takeUntil(text, ':'));
    if (name != "#fields") return name == "#version" || name == "#software" || name == "#date" || name == "#remark";
    names_.clear();
    for (std::string_view word; !(word = text::takeWord(text)).empty();) names_.push_back(text::lowercase(word));
    isCloudFront_ = std::count(names_.begin(), names_.end(), "x-edge-location") > 0;
    headerNames_.clear();
    for (const std::string& field : names_) headerNames_.append(headerOf(field)).append(" ");
    return true;
  }

  [[nodiscard]] Parsed parse(std::string_view text) const {
    if (names_.empty()) {
      const bool startsWithDate = text.size() > 10 && text[4] == '-' && text[7] == '-' && text::isSpace(text[10]);
      return startsWithDate ? Parsed{Unreadable{"if it is in W3C format, it needs its #Fields line"}} : Nothing{};
    }
    const bool hasTabs = text.find('\t') != std::string_view::npos;
    std::vector<std::string_view> values;
    while (!text.empty()) values.push_back(hasTabs ? text::trim(text::takeUntil(text, '\t')) : text::takeWord(text));
    if (values.size() != names_.size()) return Unreadable{"it has other fields than its #Fields line names"};
    const auto field = [&](std::string_view name) {
      const auto index = static_cast<std::size_t>(std::find(names_.begin(), names_.end(), name) - names_.begin());
      return index == names_.size() || values[index] == "-" ? std::string_view{} : values[index];
    };

    LogLine line;
    line.client = field("c-ip");
    if (!isAddress(line.client)) return Unreadable{"it has no address in the field c-ip"};
    const auto answered = parseIsoTime(std::string{field("date")}.append("T").append(field("time")).append("Z"));
    if (!answered) return badTime;
    // IIS writes whole milliseconds, and CloudFront seconds with a fraction.
    const bool inSeconds = isCloudFront_ || field("time-taken").find('.') != std::string_view::npos;
    line.duration = parseDuration(field("time-taken"), std::chrono::milliseconds{inSeconds ? 1000 : 1});
    // The time is cut to whole seconds, so to subtract a fraction would move most requests into the second before.
    line.time = *answered - std::chrono::floor<std::chrono::seconds>(line.duration.value_or(Duration{}));
    line.status = parseStatus(field("sc-status"));
    line.method = field("cs-method");
    std::string target{field("cs-uri-stem").empty() ? field("cs-uri") : field("cs-uri-stem")};
    if (!target.empty() && !field("cs-uri-query").empty()) target.append("?").append(field("cs-uri-query"));
    line.target = line.decoded.emplace_front(isCloudFront_ ? percentDecoded(target) : target);
    line.setHost(field(isCloudFront_ ? "x-host-header" : "cs-host"));
    line.headersLogged = headerNames_;
    for (std::size_t i = 0; i < names_.size(); ++i) addHeader(names_[i], values[i], line);
    return line;
  }

 private:
  /// The name of the request's header that a field holds. Empty if it holds none.
  [[nodiscard]] std::string_view headerOf(std::string_view field) const {
    if (isCloudFront_ && field == "cs(host)") return {};  // the distribution's own name, whatever the client sent
    if (field.starts_with("cs(") && field.ends_with(')')) return field.substr(3, field.size() - 4);
    return field == "x-forwarded-for" ? field : std::string_view{};
  }

  void addHeader(std::string_view field, std::string_view value, LogLine& line) const {
    const std::string_view name = headerOf(field);
    if (name.empty()) return;
    std::string& decoded = line.decoded.emplace_front(isCloudFront_ ? percentDecoded(value) : std::string{value});
    if (!isCloudFront_) std::replace(decoded.begin(), decoded.end(), '+', ' ');
    line.addHeader(name, decoded);
  }

  std::vector<std::string> names_;  // in small letters
  std::string headerNames_;         // of the headers among them, with spaces between
  bool isCloudFront_ = false;       // which percent-encodes each field once more
};

}  // namespace replay
