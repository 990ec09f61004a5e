// Draws each box's mask from the prototypes.
#pragma once

#include "tessera/detection/head_reader.h"
#include "tessera/tensor/arena.h"

namespace tessera::detection {

class MaskDecoder {
 public:
  /// Keeps a reference to `reader`.
  MaskDecoder(const Prototypes& prototypes, const HeadReader& reader, ImageSize input_size,
              const simd::HardwareConfig& hardware)
      : prototypes_(prototypes),
        reader_(reader),
        input_size_(input_size),
        microkernels_(simd::get_float_microkernels(hardware)) {}

  size_t get_workspace_bytes() const noexcept;
  /// The prototype pixels whose centres are within `corners`, which are in the input's pixels.
  Rect find_covered_pixels(const Corners& corners) const noexcept;
  /// Writes a uint16 for each prototype pixel. `coefficients` has a row for each of `boxes`.
  void write_instances(const HeadImage& image, std::span<const Rect> boxes,
                       const float* coefficients, Arena arena, std::byte* instances) const noexcept;

 private:
  int64_t get_plane_stride() const noexcept { return prototypes_.width + simd::vector_slack; }
  /// Dequantises `columns` of row `y` into the same columns of one row for each prototype.
  void read_planes(const HeadImage& image, int64_t y, IndexRange columns, float* scratch,
                   float* planes) const noexcept;

  Prototypes prototypes_;
  const HeadReader& reader_;
  ImageSize input_size_;
  simd::FloatMicrokernels microkernels_;
};

}  // namespace tessera::detection
