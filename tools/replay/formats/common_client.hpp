#pragma once

#include <algorithm>
#include <cctype>
#include <string_view>
#include <utility>

#include "fields.hpp"

// Finds the client among the fields before the time in Common format, to which servers often add one.

namespace replay {

struct ClientField {
  std::string_view client;  // empty if it cannot be told
  std::string_view remark;  // what was assumed, or why it cannot be told
};

inline bool isHostName(std::string_view word) {
  const auto isAlphanumeric = [](char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; };
  const auto fits = [&](char c) { return isAlphanumeric(c) || c == '.' || c == '-' || c == '_'; };
  return !word.empty() && isAlphanumeric(word.front()) && std::all_of(word.begin(), word.end(), fits);
}

/// Removes one field. A list such as "192.0.2.1, 10.0.0.1" is one.
inline std::string_view takeList(std::string_view& fields) {
  fields = text::trim(fields);
  const std::string_view all = fields;
  while (text::takeWord(fields).ends_with(',')) continue;
  return {all.data(), static_cast<std::size_t>(fields.data() - all.data())};
}

inline std::string_view firstEntry(std::string_view list) { return list.substr(0, list.find(',')); }

/// The field that the user named, counted from 1.
inline ClientField clientAt(std::string_view fields, int position) {
  while (--position > 0) takeList(fields);
  const std::string_view client = firstEntry(takeList(fields));
  if (isPeer(client) || isHostName(client)) return {client, {}};
  return {{}, "the field that --client-field names is no address or host name"};
}

/// The first field, if that is a name such as "example.org:443" and precedes `client`, which is a part of `fields`.
inline std::string_view virtualHost(std::string_view fields, std::string_view client) {
  if (client.data() == fields.data()) return {};
  const std::string_view first = text::takeWord(fields);
  return isHostName(withoutPort(first)) && !isPeer(first) ? first : std::string_view{};
}

/// Whether a field is an address. With `unlessLast`, the last is taken for a user name, which clients choose.
inline bool holdsAddress(std::string_view fields, bool unlessLast) {
  for (std::string_view field; !(field = takeList(fields)).empty();) {
    if (!(unlessLast && fields.empty()) && isAddress(firstEntry(field))) return true;
  }
  return false;
}

/// `fields` should be "client ident user", perhaps after a virtual host.
inline ClientField findClient(std::string_view fields) {
  constexpr ClientField ambiguous{{}, "more than one field could be the client; name it with --client-field"};
  std::string_view field = takeList(fields);
  std::string_view next = takeList(fields);
  if (next == "-" && fields == " -" && field.find(',') == std::string_view::npos && isAddress(field))
    return {field, {}};  // the usual case, quickly
  std::string_view remark;

  if (isPeer(firstEntry(next))) {
    // Apache's vhost_combined starts with "host:port", where the host may be an address.
    const auto hasPort = [](std::string_view word) {
      return word.find("]:") != std::string_view::npos || std::count(word.begin(), word.end(), ':') == 1;
    };
    if (isAddress(firstEntry(field))) {
      if (!hasPort(field) || hasPort(next)) return ambiguous;
      remark = "the address and port in the first field are taken for the server's; --client-field overrules that";
    }
    field = std::exchange(next, takeList(fields));
  }
  if (isAddress(firstEntry(next)) || holdsAddress(fields, true)) return ambiguous;

  const std::string_view client = firstEntry(field);
  const bool isStandard = next == "-" || text::trim(fields).find(' ') == std::string_view::npos;
  if (!next.empty() && isPeer(client)) {
    if (!isStandard) remark = "of the fields before the time, the only address is taken for the client";
    if (client != field) remark = "the first address of a list is taken for the client, who may have made it up";
    return {client, remark};
  }
  if (holdsAddress(fields, false)) return ambiguous;
  if (next.empty() || !isStandard || !isHostName(client))
    return {{}, "it does not start with a client; name the field with --client-field"};
  return {client,
          "the name in the first field is taken for the client; if it is a virtual host, the log has no client"};
}

}  // namespace replay
