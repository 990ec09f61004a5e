// The vector loops that convert contiguous runs of numbers to and from float32.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "tessera/simd/hardware.h"
#include "tessera/simd/loop.h"
#include "tessera/tensor/rounding.h"
#include "tessera/tensor/type.h"

namespace tessera::simd {

/// Which elements of a run share a factor and a zero point.
enum class ScaleGranularity : uint8_t { per_run, per_element, per_block };

enum class Scaling : uint8_t {
  none,
  multiply,
  divide,
  /// x * factor + x * correction, fused. The caller has shown that it rounds as division does.
  multiply_corrected,
};

/// How a decoder's source is made of channel blocks, each of sixteen elements.
enum class ChannelBlockMode : uint8_t {
  /// A run may be gathered from them.
  gathered,
  /// Likewise, but each holds the low bytes of 16-bit codes, and then the high ones.
  byte_planes,
  /// Each holds one element of sixteen rows, as a pixel holds its channels.
  transposed,
};

struct QuantizationTable {
  const float* factor = nullptr;
  const float* correction = nullptr;
  const int32_t* zero_point = nullptr;
};

struct NumberFormat {
  const TypeInfo* type;
  Scaling scaling = Scaling::none;
  ScaleGranularity granularity = ScaleGranularity::per_run;
  Rounding rounding = Rounding::even;
  /// ONNX adds a zero point when it quantises to float4, which makes -0 positive; a cast does not.
  bool adds_zero = false;
  /// For float64 that will be rounded again: keeps that second rounding right.
  bool round_to_odd = false;
  /// The source will come from memory, so a microkernel must prefetch it.
  bool exceeds_cache = false;
  /// How many steps ahead an encoder prefetches.
  int64_t prefetch_steps = 0;
  ChannelBlockMode channel_block_mode = ChannelBlockMode::gathered;
};

/// Layouts block channels in sixteens, so a kernel can gather a run from channel blocks of so many.
inline constexpr int64_t channel_block_size = 16;

struct Runs {
  const std::byte* source;
  std::byte* destination;
  /// In each run.
  int64_t count;
  Loop rows = {};
  /// Around the rows.
  Loop outer_loop = {};
  /// If the source of a run is channel blocks that lie apart, the bytes from each to the next.
  std::optional<int64_t> channel_block_stride = {};
};

/// Types narrower than a byte take a byte each.
struct ConvertMicrokernel {
  void (*run)(const NumberFormat& format, const QuantizationTable& table,
              const Runs& runs) = nullptr;
  /// The elements that it converts at a time.
  int64_t step = 0;
  /// The shortest run that it takes. One that is gathered must be at least a step.
  int64_t min_count = step;
  /// Whether a gathered run may end with part of a channel block.
  bool supports_partial_block = false;
};

/// No kernel's step is above this.
inline constexpr int64_t max_step = 64;

struct ConvertMicrokernels {
  int64_t max_step_size;
  /// To and from float32. It runs nothing for a type that they do not convert.
  ConvertMicrokernel (*decoder)(const NumberFormat& format);
  ConvertMicrokernel (*encoder)(const NumberFormat& format);
  /// Between int8 and uint8 with zero points 128 apart.
  ConvertMicrokernel flip_sign;

  /// Between a byte for each code and 4 or 6 bits, for any `count` that makes whole bytes.
  void (*pack)(int bits, const std::byte* source, std::byte* destination, int64_t count);
  void (*unpack)(int bits, const std::byte* source, std::byte* destination, int64_t count);

  /// Each block's scale byte, and the factor that divides by it. `factors` has room for `blocks`
  /// rounded up to max_step.
  void (*choose_block_scales)(const TypeInfo& type, ScaleRule rule, const std::byte* values,
                              int64_t blocks, std::byte* scales, float* factors);
  void (*read_block_scales)(const std::byte* scales, int64_t blocks, float* factors);
};

ConvertMicrokernels get_convert_microkernels(const HardwareConfig& hardware);

}  // namespace tessera::simd
