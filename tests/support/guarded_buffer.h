#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <new>
#include <span>

namespace tessera::test {

/// Memory filled with 0xEE, one end of which touches a page that faults.
class GuardedBuffer {
 public:
  enum class Edge : uint8_t { start, end };

  explicit GuardedBuffer(size_t size, Edge guarded = Edge::end) {
    const size_t page = sysconf(_SC_PAGESIZE);
    const size_t inside = (size + page - 1) / page * page;
    void* pages = mmap(nullptr, inside + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) throw std::bad_alloc();
    mapping_ = {static_cast<std::byte*>(pages), inside + 2 * page};
    mprotect(mapping_.data() + page, inside, PROT_READ | PROT_WRITE);
    bytes_ = mapping_.subspan(page + (guarded == Edge::end ? inside - size : 0), size);
    std::memset(bytes_.data(), 0xEE, size);
  }
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;
  ~GuardedBuffer() { munmap(mapping_.data(), mapping_.size()); }

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> mapping_;
  std::span<std::byte> bytes_;
};

}  // namespace tessera::test
