// Reads a tensor of any layout and type in place.
#pragma once

#include <bitset>

#include "tessera/simd/convert/microkernels.h"
#include "tessera/simd/reduce/histogram.h"
#include "tessera/tensor/placement.h"

namespace tessera::transfer {

/// It iterates over one slice at a time: the elements that have given indices on the fixed axes.
class TensorReader {
 public:
  using AxisSet = std::bitset<Shape::max_dimensions>;

  /// Where an element is, or the stride from one element to the next.
  struct Cursor {
    /// As Box::offset.
    int64_t offset = 0;
    /// The dot product of the logical index with the weights, over the axes that are not fixed.
    int64_t position = 0;
    /// The index along the axis of a per-channel quantisation.
    int64_t channel = 0;

    Cursor advance(const Cursor& stride, int64_t count) const noexcept {
      return {offset + stride.offset * count, position + stride.position * count,
              channel + stride.channel * count};
    }
    bool operator==(const Cursor&) const = default;
  };

  /// Stored codes at a constant stride.
  struct Run {
    const std::byte* tensor;
    int64_t count;
    Cursor first;
    Cursor stride;
    /// As Box::byte_stride.
    int64_t byte_stride = 1;
  };

  /// Runs are longest where `weights` are 0, or in the order of the stored strides. Throws an Error
  /// if the type cannot be dequantised.
  TensorReader(const TensorSpec& spec, AxisSet fixed_axes, const Index& weights,
               const simd::HardwareConfig& hardware);

  /// Calls visit(run) for the elements `first` up to `end` of the slice at `index`. They are
  /// counted in an order that follows the layout.
  template <typename Visit>
  void for_each_run(const std::byte* tensor, const Index& index, const Visit& visit,
                    int64_t first = 0, int64_t end = INT64_MAX) const {
    for (const BoxLoops& box : boxes_) {
      const std::optional<Cursor> origin = locate(box, index, fixed_axes_);
      if (!origin) continue;
      const int64_t box_end = std::min(end, box.element_count);
      for (int64_t element = std::max<int64_t>(first, 0); element < box_end;) {
        const ReadLoop& inner = box.loops[0];
        Run run{tensor, std::min(inner.extent - element % inner.extent, box_end - element), *origin,
                inner.stride, box.box.byte_stride};
        for (int64_t remainder = element; const ReadLoop& loop : box.loops) {
          run.first = run.first.advance(loop.stride, remainder % loop.extent);
          remainder /= loop.extent;
        }
        visit(run);
        element += run.count;
      }
      first -= box.element_count;
      end -= box.element_count;
    }
  }

  /// Copies the codes of `run` back to back. A code that is narrower than a byte takes one.
  void copy_codes(const Run& run, std::byte* codes) const noexcept;
  /// Dequantises the elements of `run` back to back. It may write simd::max_step more. The caller
  /// must hold a DefaultFloatEnvironment.
  void read_run(const Run& run, float* values) const noexcept;
  /// Dequantises each element of the slice at `index` to `values[position]`.
  void read_slice(const std::byte* tensor, const Index& index, float* values) const noexcept;
  /// Dequantises one element.
  float read_value(const std::byte* tensor, const Index& index) const noexcept;

 private:
  struct ReadLoop {
    int64_t extent = 1;
    Cursor stride = {};

    bool is_contiguous_with(const ReadLoop& inner) const noexcept {
      return stride == Cursor().advance(inner.stride, inner.extent);
    }
  };

  struct BoxLoops {
    Box box;
    Cursor origin = {};
    /// Over the axes that are not fixed, innermost first. There is at least one.
    std::vector<ReadLoop> loops = {};
    int64_t element_count = 1;
  };

  /// The first element of `box` that has `index` on `axes`, if there is one.
  std::optional<Cursor> locate(const BoxLoops& box, const Index& index,
                               AxisSet axes) const noexcept;
  /// For a run of at most simd::max_step elements. It may write that many.
  void dequantize(const Run& run, float* values) const noexcept;

  const TypeInfo& type_;
  Quantization quantization_;
  /// Of the first channel.
  float scale_;
  int32_t zero_point_;
  AxisSet fixed_axes_;
  std::vector<BoxLoops> boxes_;
  /// The offset of a block-scaled type's scales.
  int64_t code_bytes_;
  simd::GatherSamples gather_;
  simd::ConvertMicrokernels microkernels_;
  simd::NumberFormat format_;
  simd::ConvertMicrokernel decoder_;
};

}  // namespace tessera::transfer
