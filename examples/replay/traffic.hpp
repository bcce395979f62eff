#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <deque>
#include <istream>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

#include <ratekit/http/keys.hpp>

#include "../support/text.hpp"
#include "log_line.hpp"
#include "progress.hpp"

namespace replay {

enum class KeyBy { Ip, Path, All };

/// Numbers distinct strings from 0.
class Names {
 public:
  std::uint32_t idOf(std::string_view name) {
    if (const auto known = ids_.find(name); known != ids_.end()) return known->second;
    const auto id = static_cast<std::uint32_t>(names_.size());
    return ids_[names_.emplace_back(name)] = id;
  }

  [[nodiscard]] const std::string& operator[](std::size_t id) const { return names_[id]; }
  [[nodiscard]] std::size_t size() const { return names_.size(); }

 private:
  std::deque<std::string> names_;
  std::unordered_map<std::string_view, std::uint32_t> ids_;
};

struct Request {
  std::chrono::sys_seconds time;
  std::uint32_t client;
  std::uint32_t key;
};

struct Traffic {
  std::vector<Request> requests;  // by time, and within a second in the log's order
  Names clients;
  std::int64_t unreadable = 0;
  std::string firstUnreadable;  // with its number
};

/// IPv6 has many spellings of one address, and host names have two cases.
inline std::uint32_t clientId(Names& clients, std::string_view client) {
  const auto address = ratekit::http::addressKey(client, 128);
  return clients.idOf(address ? *address : text::lowercase(client));
}

inline Traffic readTraffic(std::istream& log, KeyBy keyBy) {
  Traffic traffic;
  Names paths;
  Progress progress{"reading"};
  std::string buffer;
  std::string_view unread;  // a lone CR ends a line too
  for (std::int64_t number = 1; !unread.empty() || std::getline(log, buffer); ++number, progress.tick()) {
    if (unread.empty()) unread = buffer;
    std::string_view line = text::trim(text::takeUntil(unread, '\r'));
    if (number == 1 && line.starts_with("\x1F\x8B"))
      throw std::runtime_error{"the log is compressed; pipe it through zcat"};
    if (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
    if (line.empty()) continue;
    if (const auto request = parseLogLine(line)) {
      const std::uint32_t client = clientId(traffic.clients, request->client);
      const std::uint32_t key = keyBy == KeyBy::Ip ? client : keyBy == KeyBy::Path ? paths.idOf(request->path) : 0;
      traffic.requests.push_back({request->time, client, key});
    } else if (traffic.unreadable++ == 0) {
      traffic.firstUnreadable.append("line ").append(std::to_string(number)).append(": ").append(text::quote(line));
    }
  }
  if (log.bad()) throw std::runtime_error{"the log could not be read to its end"};
  if (traffic.requests.empty()) {
    throw std::runtime_error{traffic.unreadable == 0
                                 ? "the log is empty"
                                 : "no line is in Common or Combined log format; see " + traffic.firstUnreadable};
  }
  std::stable_sort(traffic.requests.begin(), traffic.requests.end(),
                   [](const Request& a, const Request& b) { return a.time < b.time; });
  return traffic;
}

}  // namespace replay
