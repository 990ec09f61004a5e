// A layout compiled to strided boxes: the one description of where a tensor's elements lie.
#pragma once

#include <vector>

#include "tessera/tensor/spec.h"

namespace tessera {

/// Elements whose addresses are a plain loop nest. Offsets and strides count bytes, or elements
/// for the types that are not whole bytes.
struct Box {
  /// One loop: it advances `axis` by `step` and the address by `stride`.
  struct Digit {
    size_t axis;
    int64_t extent;
    int64_t step;
    int64_t stride;

    bool operator==(const Digit&) const = default;
  };

  enum class Content : uint8_t { values, padding, zero_bytes };

  Content content = Content::values;
  Index origin{};
  int64_t offset = 0;
  /// Outermost first. The last is the innermost stored one, whatever its extent.
  std::vector<Digit> digits = {};
  /// Padding elements that follow each run of the last digit.
  int64_t padding = 0;
  /// From one byte of an element to the next; above 1 in the MLA's byte planes.
  int64_t byte_stride = 1;
};

/// How an MLA layout splits a tensor. Each array is depth, height, width and channels.
struct MlaTilePlan {
  std::array<int64_t, 4> extent{};
  /// Clipped to the tensor.
  std::array<int64_t, 4> tile{};
  std::array<int64_t, 4> tile_count{};
  int64_t images = 0;
  int64_t image_bytes = 0;
};

struct TilePlan {
  /// Between them they cover each stored byte once, but for block scales and the gaps of strides.
  std::vector<Box> boxes;
  std::optional<MlaTilePlan> mla;
};

/// The size of `spec` without strides. Throws an Error if its type cannot have its layout.
TESSERA_API int64_t stored_bytes(const TensorSpec& spec);
/// With its padding, in a dense or blocked layout.
TESSERA_API int64_t stored_elements(const TensorSpec& spec);
/// `spec.requirements()` must have succeeded.
TESSERA_API TilePlan plan_tiles(const TensorSpec& spec);

}  // namespace tessera
