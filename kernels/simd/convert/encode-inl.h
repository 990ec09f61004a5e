// From float32 to each type.
#if defined(TESSERA_SIMD_CONVERT_ENCODE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TESSERA_SIMD_CONVERT_ENCODE_INL_H
#undef TESSERA_SIMD_CONVERT_ENCODE_INL_H
#else
#define TESSERA_SIMD_CONVERT_ENCODE_INL_H
#endif

#include "tessera/simd/convert/scaling-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::simd::HWY_NAMESPACE {

HWY_INLINE F32 round_to_integer(F32 value, Rounding rounding) {
  switch (rounding) {
    case Rounding::even:
      return hn::Round(value);
    case Rounding::away:
      // The float just below a half: adding a half itself would round 0.49999997 up.
      return hn::Trunc(hn::Add(value, hn::CopySign(splat(0x1.FFFFFEp-2F), value)));
    case Rounding::zero:
      return hn::Trunc(value);
    case Rounding::up:
      return hn::Ceil(value);
    default:
      return hn::Floor(value);
  }
}

/// The stored bytes of a whole step.
struct FullStepOutput {
  std::byte* first;

  template <class V>
  HWY_INLINE void write(V vector, int64_t offset = 0) const {
    store(vector, first + offset);
  }
};

/// Those of a run that is shorter than a step.
template <int64_t Size>
struct PartialStepOutput {
  std::byte* first;
  const MaskedAccess<Size>& stored;

  template <class V>
  HWY_INLINE void write(V vector, int64_t offset = 0) const {
    stored.store(vector, first, offset);
  }
};

// Each encoder converts four vectors of floats into stored bytes.

/// For 8 and 4 bits. It works in signed bytes, and flips the sign of unsigned ones at the end.
template <bool Nibbles, bool AnyRounding>
struct ToByteInteger {
  static constexpr int64_t size = 1;
  explicit ToByteInteger(const NumberFormat& format)
      : rounding(format.rounding),
        bias(format.type->lowest < 0 ? 0 : 1 << (format.type->bits - 1)) {}

  template <typename Scaler>
  HWY_INLINE void write(const F32* values, const Scaler& scaler, int64_t i,
                        auto destination) const {
    F32 scaled[4];
    HWY_UNROLL(4)
    for (int k = 0; k < 4; ++k) {
      // mxint8 counts in 64ths, which cannot be folded into a block's factor without overflow.
      scaled[k] = Scaler::is_per_block ? hn::Mul(values[k], splat(64.0F)) : values[k];
      if constexpr (AnyRounding) scaled[k] = round_to_integer(scaled[k], rounding);
    }
    I16 integers[2];
    round_and_narrow_unordered(scaled, integers);
    const auto half = [&](int k) TESSERA_INLINE {
      const I16 zero_point = narrow_unordered(scaler.zero_point(i + 2 * k * float_lanes),
                                              scaler.zero_point(i + (2 * k + 1) * float_lanes));
      return hn::SaturatedAdd(integers[k], hn::Sub(zero_point, splat<int16_t>(bias)));
    };
    I8 codes = restore_lane_order<4>(narrow_unordered(half(0), half(1)));
    if constexpr (Nibbles) {
      codes = hn::And(hn::Clamp(codes, splat<int8_t>(-8), splat<int8_t>(7)), splat<int8_t>(15));
    }
    destination.write(hn::Xor(codes, splat<int8_t>(bias)));
  }

  Rounding rounding;
  int bias;
};

template <bool AnyRounding>
struct ToInteger16 {
  static constexpr int64_t size = 2;
  explicit ToInteger16(const NumberFormat& format)
      : rounding(format.rounding), bias(format.type->lowest < 0 ? 0 : 32768) {}

  template <typename Scaler>
  HWY_INLINE void write(const F32* values, const Scaler& scaler, int64_t i,
                        auto destination) const {
    const auto code = [&](int k) TESSERA_INLINE {
      const F32 integer = AnyRounding ? round_to_integer(values[k], rounding) : values[k];
      return add_to_saturated(round_saturated(integer),
                              hn::Sub(scaler.zero_point(i + k * float_lanes), splat(bias)));
    };
    for (int k = 0; k < 4; k += 2) {
      destination.write(hn::Xor(narrow(code(k), code(k + 1)), splat<int16_t>(bias)),
                        k * float_lanes * size);
    }
  }

  Rounding rounding;
  int32_t bias;
};

/// Works in 16-bit halves, since neither float32 nor int32 holds every sum.
struct ToInteger32 {
  static constexpr int64_t size = 4;
  explicit ToInteger32(const NumberFormat& format) : rounding(format.rounding) {}

  template <typename Scaler>
  HWY_INLINE void write(const F32* values, const Scaler& scaler, int64_t i,
                        auto destination) const {
    HWY_UNROLL(1)
    for (int k = 0; k < 4; ++k) {
      const F32 scaled = values[k];
      const F32 bounded =
          hn::Clamp(hn::IfThenZeroElse(hn::IsNaN(scaled), scaled), splat(-0x1p33F), splat(0x1p33F));
      const F32 integer = round_to_integer(bounded, rounding);
      const F32 upper = hn::Floor(hn::Mul(integer, splat(0x1p-16F)));
      const I32 zero_point = scaler.zero_point(i + k * float_lanes);
      const I32 low = hn::Add(round_saturated(hn::NegMulAdd(upper, splat(0x1p16F), integer)),
                              hn::And(zero_point, splat(0xFFFF)));
      const I32 high = hn::Add(hn::Add(round_saturated(upper), hn::ShiftRight<16>(zero_point)),
                               hn::ShiftRight<16>(low));
      I32 code = hn::OrAnd(hn::ShiftLeft<16>(high), low, splat(0xFFFF));
      code = hn::IfThenElse(hn::Gt(high, splat(INT16_MAX)), splat(INT32_MAX), code);
      code = hn::IfThenElse(hn::Lt(high, splat(INT16_MIN)), splat(INT32_MIN), code);
      destination.write(code, k * float_lanes * size);
    }
  }

  Rounding rounding;
};

/// Saturating the floats' own bits keeps their signs, four vectors at a time.
template <bool HasNan>
struct ToSmallFloat {
  static constexpr int64_t size = 1;
  explicit ToSmallFloat(const NumberFormat& format)
      : codec(*format.type),
        sign(1 << (format.type->bits - 1)),
        zero(format.adds_zero ? 0.0F : -0.0F) {}

  template <typename Scaler>
  HWY_INLINE void write(const F32* values, const Scaler&, int64_t, auto destination) const {
    I16 magnitudes[2];
    I16 signs[2];
    HWY_UNROLL(2)
    for (int half = 0; half < 2; ++half) {
      constexpr bool is_float4 = !HasNan && !Scaler::is_per_block;
      const F32 first = is_float4 ? hn::Add(values[2 * half], splat(zero)) : values[2 * half];
      const F32 second =
          is_float4 ? hn::Add(values[2 * half + 1], splat(zero)) : values[2 * half + 1];
      magnitudes[half] = narrow_unordered(codec.template encode_magnitude<HasNan>(first),
                                          codec.template encode_magnitude<HasNan>(second));
      signs[half] = narrow_unordered(as<int32_t>(first), as<int32_t>(second));
    }
    destination.write(restore_lane_order<4>(hn::OrAnd(
        narrow_unordered(magnitudes[0], magnitudes[1]),
        hn::BroadcastSignBit(narrow_unordered(signs[0], signs[1])), splat<int8_t>(sign))));
  }

  SmallFloat codec;
  int sign;
  float zero;
};

struct ToFloat16 {
  static constexpr int64_t size = 2;
  explicit ToFloat16(const NumberFormat& format) : codec(*format.type) {}

  template <typename Scaler>
  HWY_INLINE void write(const F32* values, const Scaler&, int64_t, auto destination) const {
    for (int k = 0; k < 4; k += 2) {
      const F32 first = values[k];
      const F32 second = values[k + 1];
      if constexpr (has_native_float16) {
        const hn::Rebind<hwy::float16_t, Tag<float>> d;
        const hn::Rebind<uint16_t, Tag<float>> bits;
        destination.write(hn::Combine(Tag<uint16_t>(), hn::BitCast(bits, hn::DemoteTo(d, second)),
                                      hn::BitCast(bits, hn::DemoteTo(d, first))),
                          k * float_lanes * size);
      } else {
        destination.write(
            hn::OrAnd(narrow(codec.encode_magnitude(first), codec.encode_magnitude(second)),
                      narrow(as<int32_t>(first), as<int32_t>(second)), splat<int16_t>(INT16_MIN)),
            k * float_lanes * size);
      }
    }
  }

  SmallFloat codec;
};

struct ToBfloat16 {
  static constexpr int64_t size = 2;
  explicit ToBfloat16(const NumberFormat&) {}

  template <typename Scaler>
  HWY_INLINE void write(const F32* values, const Scaler&, int64_t, auto destination) const {
    const Tag<uint16_t> d;
    const U16 one = splat<uint16_t>(1);
    // It is a number unless one of them is NaN, or perhaps infinite.
    const F32 sum = hn::Add(hn::Add(values[0], values[1]), hn::Add(values[2], values[3]));
    const bool are_numbers = hn::AllTrue(Tag<float>(), hn::Eq(sum, sum));
    U16 highs[2];
    U16 lows[2];
    U16 codes[2];
    HWY_UNROLL(2)
    for (int k = 0; k < 2; ++k) {
      highs[k] = hn::ConcatOdd(d, as<uint16_t>(values[2 * k + 1]), as<uint16_t>(values[2 * k]));
      lows[k] = hn::ConcatEven(d, as<uint16_t>(values[2 * k + 1]), as<uint16_t>(values[2 * k]));
      // An odd code tips a tie over the half.
      const auto rounds_up = hn::Gt(hn::OrAnd(lows[k], highs[k], one), splat<uint16_t>(0x8000));
      codes[k] = hn::Sub(highs[k], hn::VecFromMask(d, rounds_up));
    }
    if (HWY_UNLIKELY(!are_numbers)) {
      HWY_UNROLL(2)
      for (int k = 0; k < 2; ++k) {
        const U16 magnitude = hn::OrAnd(hn::Min(lows[k], one), highs[k], splat<uint16_t>(0x7FFF));
        const auto is_nan =
            hn::RebindMask(d, hn::Gt(as<int16_t>(magnitude), splat<int16_t>(0x7F80)));
        codes[k] = hn::IfThenElse(is_nan, hn::Or(highs[k], splat<uint16_t>(0x40)), codes[k]);
      }
    }
    destination.write(codes[0]);
    destination.write(codes[1], vector_bytes);
  }
};

struct ToFloat64 {
  static constexpr int64_t size = 8;
  explicit ToFloat64(const NumberFormat&) {}

  template <typename Scaler>
  HWY_INLINE void write(const F32* values, const Scaler&, int64_t, auto destination) const {
    const hn::Half<Tag<float>> half;
    for (int k = 0; k < 4; ++k) {
      destination.write(hn::PromoteTo(Tag<double>(), hn::LowerHalf(half, values[k])),
                        2 * k * vector_bytes);
      destination.write(hn::PromoteTo(Tag<double>(), hn::UpperHalf(half, values[k])),
                        (2 * k + 1) * vector_bytes);
    }
  }
};

/// An encoder's arithmetic leaves too few loads in flight for the hardware to prefetch them in
/// time.
class RunPrefetcher {
 public:
  /// With `is_in_cache`, a pass before this one has read the runs, and will read the next ones.
  RunPrefetcher(const NumberFormat& format, const Runs& runs, bool is_in_cache)
      : distance_(format.prefetch_steps * 4 * run_step) {
    if (!runs.channel_block_stride && !is_in_cache) {
      skip_gaps(runs);
      return;
    }
    // One outer iteration reads its channel blocks out of order, but the next is prefetched in
    // order.
    row_offset_ = 4 * runs.count - runs.rows.source;
    distance_ = std::max<int64_t>({distance_, 4096, 4 * runs.count * runs.rows.extent});
  }

  /// Prefetches bytes, to be read well after those at `offset` in `run`.
  HWY_INLINE void prefetch_source(const std::byte* run, int64_t row, int64_t offset,
                                  int64_t bytes) const {
    HWY_UNROLL(4)
    for (int64_t line = 0; line < bytes; line += 64)
      prefetch(run, distance_ + row * row_offset_ + offset + line);
  }

 private:
  /// What lies between the rows of clipped tiles is another pass's, so this prefetches later rows.
  void skip_gaps(const Runs& runs) {
    constexpr int64_t max_span = 8192;
    const bool are_joined = runs.rows.extent == 1 || runs.rows.source == 4 * runs.count;
    const int64_t span = 4 * runs.count * (are_joined ? runs.rows.extent : 1);
    const int64_t pitch = are_joined ? runs.outer_loop.source : runs.rows.source;
    if (span < std::min(pitch, max_span)) distance_ = (1 + gap_prefetch_bytes / span) * pitch;
  }

  int64_t distance_;
  int64_t row_offset_ = 0;
};

template <typename Encoder, Scaling Mode, ScaleGranularity Granularity>
HWY_FLATTEN void encode(const NumberFormat& format, const QuantizationTable& table,
                        const Runs& runs) {
  const Encoder writer(format);
  const Scaler<Mode, Granularity> scaler(table);
  const RunPrefetcher prefetcher(format, runs, Granularity == ScaleGranularity::per_block);
  const auto step = [&](int vectors, const std::byte* run, int64_t row, int64_t i, const auto& read,
                        auto destination) TESSERA_INLINE {
    prefetcher.prefetch_source(run, row, 4 * i, vectors * vector_bytes);
    F32 values[4];
    HWY_UNROLL(4)
    for (int k = 0; k < 4; ++k) {
      const int64_t at = k * float_lanes;
      values[k] = k < vectors ? scaler.apply(read(at), i + at) : splat(0.0F);
    }
    writer.write(values, scaler, i, destination);
  };
  if constexpr (has_masked_memory) {
    const auto encode_short_runs = [&](int vectors) TESSERA_INLINE {
      const MaskedAccess<4> floats(4 * runs.count);
      const MaskedAccess<Encoder::size> codes(Encoder::size * runs.count);
      for_each_run(runs, [&](auto* source, auto* destination, int64_t row) TESSERA_INLINE {
        const auto read = [&](int64_t at)
                              TESSERA_INLINE { return as<float>(floats.load(source, 4 * at)); };
        step(vectors, source, row, 0, read, PartialStepOutput<Encoder::size>{destination, codes});
      });
    };
    if (runs.count <= 2 * float_lanes) return encode_short_runs(2);
    if (runs.count <= 3 * float_lanes) return encode_short_runs(3);
    if (runs.count < run_step) return encode_short_runs(4);
  }
  if constexpr (TESSERA_NEON && Encoder::size <= 2 && Granularity == ScaleGranularity::per_run) {
    // An in-order core waits for each link of one step's dependency chain, so two steps overlap.
    // The compiler cannot move the second step's loads above the first one's store by itself.
    if (const int64_t count = runs.count; count >= 4 * run_step) {
      const int64_t stride = runs.channel_block_stride.value_or(4 * channel_block_size);
      return for_each_run(runs, [&](auto* source, auto* destination, int64_t row) TESSERA_INLINE {
        for_each_chunk(count, 2 * run_step, [&](int64_t i) TESSERA_INLINE {
          const StepSource<4> input{source + i * stride / channel_block_size, stride};
          F32 values[8];
          HWY_UNROLL(8)
          for (int k = 0; k < 8; ++k)
            values[k] = scaler.apply(load<float>(input[k * float_lanes]), 0);
          prefetcher.prefetch_source(source, row, 4 * i, sizeof(values));
          writer.write(values, scaler, 0, FullStepOutput{destination + i * Encoder::size});
          writer.write(values + 4, scaler, 0,
                       FullStepOutput{destination + (i + run_step) * Encoder::size});
        });
      });
    }
  }
  const RunIterator<4, Encoder::size, run_step> iterator(
      runs, Granularity != ScaleGranularity::per_block);
  for_each_run(runs, [&](auto* source, auto* destination, int64_t row) TESSERA_INLINE {
    iterator.for_each_step(
        source, destination, [&](auto input, auto* output, int64_t i) TESSERA_INLINE {
          const auto read = [&](int64_t at)
                                TESSERA_INLINE { return force_register(load<float>(input[at])); };
          step(4, source, row, i, read, FullStepOutput{output});
        });
  });
}

template <typename Encoder, Scaling Mode = Scaling::none,
          ScaleGranularity Granularity = ScaleGranularity::per_run>
inline constexpr ConvertMicrokernel encoder{encode<Encoder, Mode, Granularity>, run_step,
                                            has_masked_memory ? 1 : run_step};

template <typename Encoder, Scaling Mode>
ConvertMicrokernel select_by_granularity(const NumberFormat& format) {
  return format.granularity == ScaleGranularity::per_element
             ? encoder<Encoder, Mode, ScaleGranularity::per_element>
             : encoder<Encoder, Mode>;
}

template <typename Encoder>
ConvertMicrokernel select_by_scaling(const NumberFormat& format) {
  return format.scaling == Scaling::divide
             ? select_by_granularity<Encoder, Scaling::divide>(format)
             : select_by_granularity<Encoder, Scaling::multiply>(format);
}

/// For codes that are the nearest to a quotient, and have at most 16 bits.
template <typename Encoder>
ConvertMicrokernel select_nearest_encoder(const NumberFormat& format) {
  if constexpr (HWY_NATIVE_FMA) {
    if (format.scaling == Scaling::multiply_corrected)
      return select_by_granularity<Encoder, Scaling::multiply_corrected>(format);
  }
  return select_by_scaling<Encoder>(format);
}

template <typename Even, typename AnyRounding>
ConvertMicrokernel select_integer_encoder(const NumberFormat& format) {
  return format.rounding == Rounding::even ? select_nearest_encoder<Even>(format)
                                           : select_by_scaling<AnyRounding>(format);
}

template <bool Nibbles>
ConvertMicrokernel select_byte_encoder(const NumberFormat& format) {
  return select_integer_encoder<ToByteInteger<Nibbles, false>, ToByteInteger<Nibbles, true>>(
      format);
}

template <bool HasNan>
ConvertMicrokernel select_small_float_encoder(const NumberFormat& format) {
  return format.type->is_block_scaled()
             ? encoder<ToSmallFloat<HasNan>, Scaling::multiply, ScaleGranularity::per_block>
             : select_nearest_encoder<ToSmallFloat<HasNan>>(format);
}

inline ConvertMicrokernel select_encoder(const NumberFormat& format) {
  const TypeInfo& type = *format.type;
  const bool is_float = type.kind == TypeInfo::Kind::floating;
  if (is_float && type.bits <= 8) {
    const bool has_nan = type.specials != TypeInfo::Specials::none;
    return has_nan ? select_small_float_encoder<true>(format)
                   : select_small_float_encoder<false>(format);
  }
  if (type.is_block_scaled()) {
    return encoder<ToByteInteger<false, false>, Scaling::multiply, ScaleGranularity::per_block>;
  }
  if (type.bits == 4) return select_byte_encoder<true>(format);
  if (type.bits == 8) return select_byte_encoder<false>(format);
  switch (type.type) {
    case Type::int16:
    case Type::uint16:
      return select_integer_encoder<ToInteger16<false>, ToInteger16<true>>(format);
    case Type::int32:
      return select_by_scaling<ToInteger32>(format);
    case Type::float16:
      return encoder<ToFloat16>;
    case Type::bfloat16:
      return encoder<ToBfloat16>;
    case Type::float64:
      return encoder<ToFloat64>;
    default:
      return {};
  }
}

}  // namespace tessera::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
