// Where DMA-bufs come from.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/owned.h"

namespace tessera::gst {

/// Any thread may allocate.
class Heap {
 public:
  struct Block {
    Fd fd;
    /// In whole pages.
    size_t bytes = 0;
  };

  explicit Heap(std::string path) : path_(std::move(path)) {}
  virtual ~Heap() = default;

  const std::string& path() const noexcept { return path_; }
  /// Throws a ResourceError.
  virtual Block allocate(size_t bytes) = 0;

 private:
  std::string path_;
};

/// Throws a ResourceError.
Fd open_device(const std::string& path, int access);

/// The first of `names` that is there: each is a heap in /dev/dma_heap, or "udmabuf". Throws a
/// ResourceError that says what was wrong with each.
std::shared_ptr<Heap> open_first_heap(std::initializer_list<std::string_view> names);

/// For the `dma-heap` property: a name, a path in /dev/dma_heap, or blank for the usual ones.
std::shared_ptr<Heap> open_heap(std::string_view name);

/// /dev/mla, or SiMa's heaps where there is no such device. Throws a ResourceError.
std::shared_ptr<Heap> open_mla();

}  // namespace tessera::gst
