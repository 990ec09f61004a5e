// From each type to float32.
#if defined(TESSERA_SIMD_CONVERT_DECODE_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TESSERA_SIMD_CONVERT_DECODE_VECTOR_INL_H
#undef TESSERA_SIMD_CONVERT_DECODE_VECTOR_INL_H
#else
#define TESSERA_SIMD_CONVERT_DECODE_VECTOR_INL_H
#endif

#include "tessera/simd/convert/scaling-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::simd::HWY_NAMESPACE {

// Each decoder converts the stored bytes of one vector into floats, less their zero point.

/// The one-byte codes of two vectors.
using CodePair = hn::Vec<hn::Half<Tag<uint8_t>>>;

template <typename T>
struct FromInteger {
  static constexpr int64_t size = sizeof(T);
  /// NEON widens by one doubling at a time, so it shares the first between two vectors.
  static constexpr bool reads_pairs = TESSERA_NEON && size == 1;
  explicit FromInteger(const NumberFormat&) {}

  HWY_INLINE void read_pair(CodePair bytes, I16 zero_points, F32* values) const {
    const auto codes = hn::BitCast(hn::Rebind<T, Tag<int16_t>>(), bytes);
    to_floats(hn::Sub(hn::PromoteTo(Tag<int16_t>(), codes), zero_points), values);
  }

  HWY_INLINE F32 read(const std::byte* source, I32 zero_point) const {
    if constexpr (size < 4) {
      return to_float(hn::Sub(load_widened<T>(source), zero_point));
    } else {
      // The difference may not fit 32 bits. Its halves are exact, and their sum rounds once.
      const I32 code = load<int32_t>(source);
      const I32 high = hn::Sub(hn::ShiftRight<16>(code), hn::ShiftRight<16>(zero_point));
      const I32 low = hn::Sub(hn::And(code, splat(0xFFFF)), hn::And(zero_point, splat(0xFFFF)));
      return hn::MulAdd(to_float(high), splat(0x1p16F), to_float(low));
    }
  }
};

struct FromInteger4 {
  static constexpr int64_t size = 1;
  explicit FromInteger4(const NumberFormat&) {}

  HWY_INLINE F32 read(const std::byte* source, I32 zero_point) const {
    const I32 biased = hn::Xor(load_widened<uint8_t>(source), splat(8));
    return to_float(hn::Sub(biased, hn::Add(zero_point, splat(8))));
  }
};

struct From64ths {
  static constexpr int64_t size = 1;
  explicit From64ths(const NumberFormat&) {}

  HWY_INLINE F32 read(const std::byte* source, I32) const {
    return hn::Mul(to_float(load_widened<int8_t>(source)), splat(1.0F / 64));
  }
};

template <class Bits>
HWY_INLINE F32 widen_float16(Bits bits) {
  return hn::PromoteTo(Tag<float>(), hn::BitCast(hn::Rebind<hwy::float16_t, Tag<float>>(), bits));
}

template <typename Code>
struct FromSmallFloat {
  static constexpr int64_t size = sizeof(Code);
  /// Narrower codes become float16 first, twice as many at a time.
  static constexpr bool reads_pairs = has_native_float16 && size == 1;
  explicit FromSmallFloat(const NumberFormat& format) : codec(*format.type) {}

  HWY_INLINE F32 read(const std::byte* source, I32) const {
    if constexpr (has_native_float16) {
      return widen_float16(load(hn::Rebind<uint16_t, Tag<float>>(), source));
    } else {
      return codec.decode(load_widened<Code>(source));
    }
  }

  HWY_INLINE void read_pair(CodePair codes, I16, F32* values) const {
    const hn::Half<Tag<int16_t>> half;
    const I16 bits = codec.to_float16(hn::PromoteTo(Tag<int16_t>(), codes));
    values[0] = hn::Mul(widen_float16(hn::LowerHalf(half, bits)), splat(codec.get_float16_gain()));
    values[1] = hn::Mul(widen_float16(hn::UpperHalf(half, bits)), splat(codec.get_float16_gain()));
  }

  SmallFloat codec;
};

struct FromBfloat16 {
  static constexpr int64_t size = 2;
  explicit FromBfloat16(const NumberFormat&) {}

  HWY_INLINE F32 read(const std::byte* source, I32) const {
    return as<float>(load_shifted<uint16_t, 16>(source));
  }
};

struct FromFloat64 {
  static constexpr int64_t size = 8;
  explicit FromFloat64(const NumberFormat& format)
      : sticky(format.round_to_odd ? (uint64_t{1} << 29) - 1 : 0) {}

  HWY_INLINE F32 read(const std::byte* source, I32) const {
    const auto half = [&](const std::byte* at) TESSERA_INLINE {
      // Any bit that float32 lacks carries into the last one that it has.
      const auto bits = load<uint64_t>(at);
      const auto mask = splat(sticky);
      const auto odd = hn::AndNot(mask, hn::Or(bits, hn::Add(hn::And(bits, mask), mask)));
      return narrow(as<double>(odd));
    };
    return hn::Combine(Tag<float>(), half(source + float_lanes * size / 2), half(source));
  }

  uint64_t sticky;
};

template <typename Decoder>
inline constexpr int64_t floats_per_read =
    (requires { requires Decoder::reads_pairs; } ? 2 : 1) * float_lanes;

template <typename Decoder>
inline constexpr int64_t decoder_step = std::max(channel_block_size, floats_per_read<Decoder>);

/// Converts one step.
template <typename Decoder, typename Scaler>
HWY_INLINE void decode_step(const Decoder& reader, const Scaler& scaler,
                            StepSource<Decoder::size> source, std::byte* destination, int64_t i) {
  constexpr int64_t step = decoder_step<Decoder>;
  F32 values[step / float_lanes];
  HWY_UNROLL(4)
  for (int64_t at = 0; at < step; at += floats_per_read<Decoder>) {
    if constexpr (floats_per_read<Decoder> != float_lanes) {
      reader.read_pair(source.load(hn::DFromV<CodePair>(), at),
                       narrow(scaler.zero_point(i + at), scaler.zero_point(i + at + float_lanes)),
                       values + at / float_lanes);
    } else {
      values[at / float_lanes] = reader.read(source[at], scaler.zero_point(i + at));
    }
  }
  HWY_UNROLL(4)
  for (int64_t at = 0; at < step; at += float_lanes) {
    store(scaler.apply(values[at / float_lanes], i + at), destination + 4 * at);
  }
}

}  // namespace tessera::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
