#pragma once

#include <hiredis/hiredis.h>

#include <memory>
#include <new>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <ratekit/redis/transport.hpp>

// Between hiredis's types and ours.

namespace ratekit::redis::detail {

using Context = std::unique_ptr<redisContext, decltype(&redisFree)>;

inline std::string encode(std::span<const std::string_view> command) {
  std::vector<const char*> starts(command.size());
  std::vector<std::size_t> sizes(command.size());
  for (std::size_t i = 0; i < command.size(); ++i) {
    starts[i] = command[i].empty() ? "" : command[i].data();
    sizes[i] = command[i].size();
  }
  char* bytes = nullptr;
  const auto size = redisFormatCommandArgv(&bytes, static_cast<int>(command.size()), starts.data(), sizes.data());
  if (size < 0) throw std::bad_alloc{};
  const std::unique_ptr<char, decltype(&redisFreeCommand)> owner{bytes, &redisFreeCommand};
  return {bytes, static_cast<std::size_t>(size)};
}

inline Reply decode(const redisReply& raw) {
  switch (raw.type) {
    case REDIS_REPLY_INTEGER: return {.type = Reply::Type::Integer, .integer = raw.integer};
    case REDIS_REPLY_STRING:
    case REDIS_REPLY_STATUS: return {.type = Reply::Type::Text, .text = {raw.str, raw.len}};
    case REDIS_REPLY_ERROR: return {.type = Reply::Type::Error, .text = {raw.str, raw.len}};
    case REDIS_REPLY_ARRAY: {
      Reply array{.type = Reply::Type::Array};
      array.items.reserve(raw.elements);
      for (const redisReply* item : std::span{raw.element, raw.elements}) array.items.push_back(decode(*item));
      return array;
    }
    default: return {};
  }
}

}  // namespace ratekit::redis::detail
