// The inner loops of the decoders.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "tessera/simd/hardware.h"
#include "tessera/tensor/type.h"

namespace tessera::simd {

/// The elements that an array must have after its last one, where these loops read or write it.
inline constexpr int64_t vector_slack = 64;

/// A matrix of int8, uint8, float16 or float32, as `count` lines of `length` contiguous elements.
struct Lines {
  const std::byte* data;
  int64_t count;
  int64_t length;
  int64_t stride;
  /// Memory is readable up to here, so a loop may load past the end of a line.
  const std::byte* limit;
};

/// Lines at a byte offset in some memory.
struct ScanRegion {
  int64_t offset;
  int64_t line_count;
  int64_t length;
  int64_t stride;
  /// An element is skipped unless `position & period_mask` is below `valid_count`. The period is
  /// at most 16 bytes.
  int period_mask = 0;
  int valid_count = 1;
};

/// Receives the elements `position + i` of a region's `line`, for each bit i that is set.
struct HitSink {
  void (*add_hits)(void* context, size_t region, int64_t line, int64_t position, uint64_t bits);
  void* context;
};

/// The running maximum of each pixel, and its class. Both have the width of the compared type.
struct ArgmaxState {
  std::byte* maxima;
  std::byte* classes;
};

/// A float16's key is its int16 code after an exclusive or with this. Keys have the order of
/// values.
constexpr int16_t get_float16_key_mask(int code_or_key) { return code_or_key < 0 ? 0x7FFF : 0; }

struct CodeMicrokernels {
  /// Reports each element that is `minimum` or more, once. `minimum` must be a code of the type.
  /// For float16 it is a key, NaN may be reported too, and there is no other microkernel.
  void (*find_at_least)(std::span<const std::byte> memory, std::span<const ScanRegion> regions,
                        float minimum, HitSink sink);
  /// These replace a pixel's maximum where a class, counted from `first_class`, is above it. Each
  /// line is a class in the first, and a pixel in the second. Maxima of uint8 are stored minus 128.
  void (*update_argmax_from_planes)(const Lines& lines, int first_class, ArgmaxState state);
  void (*update_argmax_from_pixels)(const Lines& lines, int first_class, ArgmaxState state);
};
CodeMicrokernels get_code_microkernels(Type type, const HardwareConfig& hardware);

/// The range of the finite values.
struct ValueRange {
  float minimum;
  float maximum;
  /// Whether there was a NaN or a positive infinity.
  bool has_invalid;
};

/// A node of a list of boxes. Unused entries are 0, which overlaps nothing.
struct alignas(32) BoxGroup {
  static constexpr int capacity = 8;

  /// x1, y1, x2, y2, area and class.
  std::array<std::array<float, capacity>, 6> fields = {};
  const BoxGroup* next = nullptr;
  int count = 0;
};

/// Up to this scale, the exponential of every int8 code is a normal float32.
inline constexpr float max_bin_code_scale = 0.6F;

/// Where the elements of a box's four sides are.
struct StoredBox {
  const std::byte* data;
  int64_t side_stride;
  /// Codes are int8 after an exclusive or with this.
  uint8_t sign_mask;
  float scale;
  /// Receives one value for each side.
  float* values;
};

struct FloatMicrokernels {
  /// Replaces NaN and positive infinity, and any of the slack, with negative infinity.
  ValueRange (*sanitize_values)(float* values, int64_t count);
  /// The sum of exp(value - maximum), over values that sanitize_values() has processed.
  float (*sum_exponentials)(const float* values, int64_t count, float maximum);
  /// For four sides of `bin_count` logits: the mean bin under their softmax, or NaN.
  std::array<float, 4> (*compute_mean_bins)(const float* logits, int64_t bin_count);
  /// The same for several boxes, whose sides have 16 contiguous codes each.
  void (*compute_mean_code_bins)(std::span<const StoredBox> boxes);
  /// Whether `box`, with the six fields of BoxGroup, has an IoU above `iou` with one of its class.
  bool (*has_overlap)(const BoxGroup* boxes, const std::array<float, 6>& box, float iou);
  /// Each line becomes a column of `planes`, whose rows are `plane_stride` elements apart.
  void (*transpose_to_planes)(const Lines& lines, float* planes, int64_t plane_stride);
  /// Sets each of `count` pixels that is 0 to `instance`, if its planes' weighted sum is above 0.
  void (*fill_mask)(const float* planes, int64_t plane_stride, const float* weights,
                    int64_t plane_count, int64_t count, uint16_t instance, uint16_t* pixels);
};
FloatMicrokernels get_float_microkernels(const HardwareConfig& hardware);

}  // namespace tessera::simd
