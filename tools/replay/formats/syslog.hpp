#pragma once

#include <optional>
#include <string_view>

#include "fields.hpp"

namespace replay {

/// Removes "host nginx[7]:" or "nginx:", if that is there.
inline std::string_view afterSyslogTag(std::string_view text) {
  std::string_view rest = text;
  for (int words = 0; words < 2; ++words) {
    const std::string_view word = text::takeWord(rest);
    if (word.ends_with(':') && !isPeer(word)) return rest;
  }
  return text;
}

/// Whether it is like "haproxy[674]:".
inline bool isTagWithProcess(std::string_view word) {
  return !text::takeUntil(word, '[').empty() && !takeDigits(word).empty() && word == "]:";
}

/// Removes RFC 5424's structured data: "-", or elements such as [id name="value"].
inline std::string_view afterStructuredData(std::string_view text) {
  text = text::trim(text);
  if (text.starts_with('-')) return text.substr(1);
  while (text.starts_with('[')) {
    while (!text.empty() && text.front() != ']') {
      if (!text.starts_with('"') || !takeQuoted(text)) text.remove_prefix(1);
    }
    text::take(text, 1);
  }
  return text;
}

/// The message of a line with a syslog header, which in files often lacks its priority:
///   <190>May 17 10:05:03 host nginx: message                   (RFC 3164)
///   <190>1 2015-05-17T10:05:03Z host nginx 7 - - message       (RFC 5424)
///   2015-05-17T10:05:03+00:00 host nginx: message              (rsyslog, journalctl -o short-iso)
///   <6>message, haproxy[7]: message                            (HAProxy's "short" format, and its manual)
/// A bare time, as from "docker logs -t", reads as the third of these without its tag.
inline std::optional<std::string_view> syslogMessage(std::string_view text) {
  const bool hasPriority = text.starts_with('<');
  if (hasPriority) {
    text.remove_prefix(1);
    if (parseNumber(text::takeUntil(text, '>')) > 191) return std::nullopt;
    if (text.starts_with("1 ")) {
      for (int words = 0; words < 6; ++words) text::takeWord(text);
      return afterStructuredData(text);
    }
  }
  const std::string_view undated = text;
  const std::string_view first = text::takeWord(text);
  if (parseIsoTime(first)) return afterSyslogTag(text);
  if (isTagWithProcess(first)) return text;
  if (first.size() != 3 || monthNumber(first) > 12 || parseNumber(text::takeWord(text)) > 31) {
    return hasPriority ? std::optional{afterSyslogTag(undated)} : std::nullopt;
  }
  text::takeWord(text);
  return afterSyslogTag(text);
}

}  // namespace replay
