#include "allocations.hpp"

#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <new>

namespace {

thread_local Allocations counted;
thread_local std::int64_t untilFailure = -1;
constexpr std::size_t header = 64;  // holds the block's size, and keeps any alignment that we use

}  // namespace

Allocations Allocations::soFar() noexcept { return counted; }
void Allocations::failAfter(std::int64_t calls) noexcept { untilFailure = calls; }

void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  if (untilFailure >= 0 && untilFailure-- == 0) return nullptr;
  auto* block = static_cast<char*>(std::aligned_alloc(header, (size / header + 2) * header));
  if (block == nullptr) return nullptr;
  std::memcpy(block, &size, sizeof size);
  ++counted.calls;
  counted.liveBytes += static_cast<std::int64_t>(size);
  return block + header;
}

void* operator new(std::size_t size) {
  void* memory = operator new(size, std::nothrow);
  if (memory == nullptr) throw std::bad_alloc{};
  return memory;
}

void* operator new(std::size_t size, std::align_val_t /*alignment*/) { return operator new(size); }

void operator delete(void* memory) noexcept {
  if (memory == nullptr) return;
  char* block = static_cast<char*>(memory) - header;
  std::size_t size = 0;
  std::memcpy(&size, block, sizeof size);
  counted.liveBytes -= static_cast<std::int64_t>(size);
  std::free(block);
}

void operator delete(void* memory, std::size_t /*size*/) noexcept { operator delete(memory); }
void operator delete(void* memory, const std::nothrow_t& /*tag*/) noexcept { operator delete(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { operator delete(memory); }
void operator delete(void* memory, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  operator delete(memory);
}
