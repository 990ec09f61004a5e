#pragma once

#include <memory>

#include "tessera/npy/header.h"

namespace tessera::npy {

/// Puts the elements that follow a header into row-major order, little-endian.
class TESSERA_API Reader {
 public:
  explicit Reader(const Header& header);

  const TensorSpec& spec() const noexcept { return spec_; }
  /// The size of the elements, in the file and in the tensor.
  size_t bytes() const noexcept { return bytes_; }
  /// Whether the file's elements are the tensor already, so that there is no need to read().
  bool is_identity() const noexcept { return !transposer_ && swapped_bytes_ == 1; }
  /// Throws an Error if either is shorter than bytes().
  void read(std::span<const std::byte> elements, std::span<std::byte> tensor) const;

  /// To read a file without holding all of it: the size of the chunk that starts `offset` bytes
  /// into the elements. The first chunk starts at 0, and the others follow without gaps.
  size_t get_chunk_bytes(size_t offset) const noexcept;
  /// Throws an Error if `chunk` is shorter than get_chunk_bytes(), or `tensor` than bytes(). The
  /// tensor is complete after the last chunk.
  void read_chunk(size_t offset, std::span<const std::byte> chunk,
                  std::span<std::byte> tensor) const;

 private:
  class Transposer;

  TensorSpec spec_;
  size_t bytes_;
  size_t swapped_bytes_;
  /// Null if the elements are in row-major order already.
  std::shared_ptr<const Transposer> transposer_;
};

}  // namespace tessera::npy
