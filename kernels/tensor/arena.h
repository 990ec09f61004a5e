#pragma once

#include <memory>

#include "tessera/tensor/shape.h"

namespace tessera {

/// Allocates aligned arrays from a workspace, in order.
class Arena {
 public:
  /// What allocate<T>(count) uses.
  template <typename T>
  static constexpr size_t get_bytes(int64_t count) noexcept {
    return round_up(count * static_cast<int64_t>(sizeof(T)), 64);
  }

  explicit Arena(std::byte* start) noexcept : next_(start) {}

  template <typename T>
  T* allocate(int64_t count) noexcept {
    T* array = reinterpret_cast<T*>(next_);
    next_ += get_bytes<T>(count);
    return array;
  }

  template <typename T>
  T& construct() noexcept {
    return *std::construct_at(allocate<T>(1));
  }

 private:
  std::byte* next_;
};

}  // namespace tessera
