// What the encoders and the decoders share: iteration over runs, and their factors.
#if defined(TESSERA_SIMD_CONVERT_SCALING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TESSERA_SIMD_CONVERT_SCALING_INL_H
#undef TESSERA_SIMD_CONVERT_SCALING_INL_H
#else
#define TESSERA_SIMD_CONVERT_SCALING_INL_H
#endif

#include "tessera/simd/convert/packing-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::simd::HWY_NAMESPACE {

inline constexpr int64_t float_lanes = lanes<float>;
/// Four vectors of float32 make one of bytes.
inline constexpr int64_t run_step = 4 * float_lanes;
inline constexpr bool has_native_float16 = TESSERA_NEON || (TESSERA_X86 && HWY_TARGET != HWY_SSE4);

/// The factors and zero points of the vector at an index of the run.
template <Scaling Mode, ScaleGranularity Granularity>
class Scaler {
 public:
  explicit Scaler(const QuantizationTable& table) : table_(table) {
    if constexpr (Mode != Scaling::none && Granularity == ScaleGranularity::per_run) {
      factor_ = *table.factor;
      correction_ = *table.correction;
      zero_point_ = *table.zero_point;
    }
  }

  HWY_INLINE F32 apply(F32 value, int64_t i) const {
    if constexpr (Mode == Scaling::none) return value;
    const F32 factor = Granularity == ScaleGranularity::per_run ? splat(factor_)
                       : Granularity == ScaleGranularity::per_element
                           ? load<float>(table_.factor + i)
                           : splat(table_.factor[static_cast<uint64_t>(i) / block_size]);
    if constexpr (Mode == Scaling::multiply_corrected) {
      const F32 correction =
          is_per_element ? load<float>(table_.correction + i) : splat(correction_);
      return hn::MulAdd(value, factor, hn::Mul(value, correction));
    }
    return Mode == Scaling::divide ? hn::Div(value, factor) : hn::Mul(value, factor);
  }

  HWY_INLINE I32 zero_point(int64_t i) const {
    return is_per_element ? load<int32_t>(table_.zero_point + i) : splat(zero_point_);
  }

  static constexpr bool is_per_block = Granularity == ScaleGranularity::per_block;

 private:
  static constexpr bool is_per_element = Granularity == ScaleGranularity::per_element;
  QuantizationTable table_;
  float factor_ = 1;
  float correction_ = 0;
  int32_t zero_point_ = 0;
};

/// The elements of one step, wherever its channel blocks lie.
template <int64_t Size>
struct StepSource {
  const std::byte* first;
  int64_t channel_block_stride;

  HWY_INLINE const std::byte* operator[](int64_t element) const {
    return first + element / channel_block_size * channel_block_stride +
           element % channel_block_size * Size;
  }

  /// A vector of bytes that may span several channel blocks.
  template <class D>
  HWY_INLINE hn::Vec<D> load(D d, int64_t element) const {
    constexpr int64_t count = hn::MaxLanes(d);
    if constexpr (count > channel_block_size) {
      const hn::Half<D> half;
      if (channel_block_stride != channel_block_size) {
        return hn::Combine(d, load(half, element + count / 2), load(half, element));
      }
    }
    return HWY_NAMESPACE::load(d, (*this)[element]);
  }
};

/// Calls body(from, to, row) for each run.
template <typename Body>
HWY_INLINE void for_each_run(const Runs& runs, const Body& body) {
  const Loop rows = runs.rows;
  const Loop outer_loop = runs.outer_loop;
  const std::byte* const source = runs.source;
  std::byte* const destination = runs.destination;
  for (int64_t outer_index = 0; outer_index < outer_loop.extent; ++outer_index) {
    const std::byte* const first = source + outer_index * outer_loop.source;
    std::byte* const output = destination + outer_index * outer_loop.destination;
    for (int64_t row = 0; row < rows.extent; ++row) {
      body(first + row * rows.source, output + row * rows.destination, row);
    }
  }
}

/// Iterates over a run `Step` elements at a time. The last step overlaps the one before it where
/// the count is no multiple.
template <int64_t SourceSize, int64_t DestinationSize, int64_t Step>
class RunIterator {
 public:
  /// With `may_realign`, steps can start at any element.
  HWY_INLINE RunIterator(const Runs& runs, bool may_realign)
      : aligns_(may_realign && !runs.channel_block_stride && runs.count >= 8 * run_step),
        channel_block_stride_(runs.channel_block_stride.value_or(channel_block_size * SourceSize)),
        last_(runs.count - Step),
        last_source_(last_ * channel_block_stride_ / channel_block_size) {}

  /// Calls body(source, to, i).
  template <typename Body>
  HWY_INLINE void for_each_step(const std::byte* first, std::byte* destination,
                                const Body& body) const {
    if constexpr (HWY_TARGET == HWY_EMU128) {
      // A portable step is long, and each copy of it would add minutes to the build.
      for (int64_t next = 0; next < last_ + Step; next += Step) {
        const int64_t i = std::min(next, last_);
        body(StepSource<SourceSize>{first + i * channel_block_stride_ / channel_block_size,
                                    channel_block_stride_},
             destination + i * DestinationSize, i);
      }
      return;
    }
    const std::byte* source = first;
    int64_t i = 0;
    const auto step = [&]() TESSERA_INLINE {
      body(StepSource<SourceSize>{source, channel_block_stride_}, destination + i * DestinationSize,
           i);
      i += Step;
      source += Step / channel_block_size * channel_block_stride_;
    };
    if (last_ >= run_step - Step) {
      // A vector that straddles two cache lines costs two, so the second step aligns the floats.
      const int64_t misalignment =
          reinterpret_cast<uintptr_t>(SourceSize == 4 ? source : destination) % vector_bytes;
      if (aligns_ && misalignment != 0) {
        step();
        i -= misalignment / 4;
        source -= misalignment / 4 * SourceSize;
      }
      do {
        HWY_UNROLL(4)
        for (int64_t k = 0; k < run_step / Step; ++k) step();
      } while (i + run_step - Step <= last_);
      if (i == last_ + Step) return;
    }
    if constexpr (Step < run_step) {
      while (i < last_) step();
    }
    body(StepSource<SourceSize>{first + last_source_, channel_block_stride_},
         destination + last_ * DestinationSize, last_);
  }

 private:
  bool aligns_;
  int64_t channel_block_stride_;
  int64_t last_;
  int64_t last_source_;
};

}  // namespace tessera::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
