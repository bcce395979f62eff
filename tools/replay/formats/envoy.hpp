#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "fields.hpp"

// Envoy does not escape the quotes in a field, so its lines are cut by what stands around each.

namespace replay {

/// Removes and returns all before the first closing quote that a number follows. The quote goes too.
inline std::string_view takeUntilQuoteAndNumber(std::string_view& text) {
  std::size_t end = text.find("\" ");
  while (end != std::string_view::npos && (end + 2 == text.size() || !isDigit(text[end + 2]))) {
    end = text.find("\" ", end + 1);
  }
  const std::string_view taken = text::take(text, end);
  text::take(text, 1);
  return taken;
}

/// What Envoy logs from "X-Forwarded-For" on.
struct EnvoyTail {
  std::string_view forwardedFor;
  std::string_view userAgent;
  std::string_view authority;
  std::vector<std::string_view> words;  // after the last quote

  /// Where more quoted fields may follow the upstream, the user agent ends with the first that can be its end.
  static std::optional<EnvoyTail> parse(std::string_view text, bool endsWithUpstream) {
    constexpr std::string_view gap = "\" \"";
    constexpr std::size_t fewestGaps = 4;
    text = text::trim(text);
    std::vector<std::size_t> gaps;
    for (std::size_t at = text.find(gap, 1); at != std::string_view::npos; at = text.find(gap, at + gap.size())) {
      gaps.push_back(at);
    }
    if (!text.starts_with('"') || gaps.size() < fewestGaps) return std::nullopt;
    const std::size_t afterAgent = endsWithUpstream ? gaps.size() - 3 : 1;
    const auto between = [&](std::size_t first, std::size_t last) {
      return text.substr(gaps[first] + gap.size(), gaps[last] - gaps[first] - gap.size());
    };
    return EnvoyTail{text.substr(1, gaps[0] - 1), between(0, afterAgent), between(afterAgent + 1, afterAgent + 2),
                     splitFields(text.substr(text.rfind('"') + 1))};
  }
};

/// Envoy's default: [time] "request" status flags received sent duration upstream-time "X-Forwarded-For" "user agent"
/// "id" "authority" "upstream". By its version, Istio has one to three more fields after the flags, the last of them
/// in quotes. At the end it has: cluster upstream-local downstream-local peer server-name, and from 1.3 the route.
inline Parsed parseEnvoy(std::string_view text) {
  constexpr std::size_t istioPeer = 3;
  const auto time = text.starts_with('[') ? parseIsoTime(text.substr(1, text.find(']') - 1)) : std::nullopt;
  if (!time) return Nothing{};

  LogLine line;
  line.time = *time;
  text::takeUntil(text, '"');
  readRequestLine(takeUntilQuoteAndNumber(text), line);
  line.status = parseStatus(text::takeWord(text));
  text::takeWord(text);
  text = text::trim(text);
  const bool isIstio = !text.empty() && !isDigit(text.front());  // Envoy has a count of bytes here
  if (isIstio) takeUntilQuoteAndNumber(text);
  text::takeWord(text);
  text::takeWord(text);
  line.duration = parseDuration(text::takeWord(text), std::chrono::milliseconds{1});
  text::takeWord(text);
  const std::optional<EnvoyTail> tail = EnvoyTail::parse(text, isIstio);
  if (!tail || (isIstio && tail->words.size() != 5 && tail->words.size() != 6)) {
    return Unreadable{"it is neither Envoy's default format nor Istio's"};
  }

  line.client = isIstio ? withoutPort(tail->words[istioPeer]) : lastEntry(tail->forwardedFor);
  if (!isAddress(line.client)) {
    return isIstio ? badClient
                   : Unreadable{"Envoy logged no X-Forwarded-For, and so no client; set use_remote_address"};
  }
  if (!isIstio) line.assumption = "Envoy's format has no peer, so the last address of X-Forwarded-For stands for it";
  line.setHost(tail->authority);
  line.headersLogged = "X-Forwarded-For User-Agent";
  line.addHeader(forwardedFor, tail->forwardedFor);
  line.addHeader("User-Agent", tail->userAgent);
  return line;
}

}  // namespace replay
