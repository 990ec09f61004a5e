// The one encoder and decoder of floats narrower than float32, by exponent and mantissa bits.
#if defined(TESSERA_SIMD_CONVERT_SMALL_FLOAT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TESSERA_SIMD_CONVERT_SMALL_FLOAT_INL_H
#undef TESSERA_SIMD_CONVERT_SMALL_FLOAT_INL_H
#else
#define TESSERA_SIMD_CONVERT_SMALL_FLOAT_INL_H
#endif

#include <bit>

#include "tessera/simd/extra_ops-inl.h"
#include "tessera/tensor/type.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::simd::HWY_NAMESPACE {

inline constexpr int32_t float_exponent_mask = 0x7F800000;
inline constexpr int32_t float_magnitude_mask = 0x7FFFFFFF;

/// These order as the magnitudes do, with NaN above infinity.
HWY_INLINE I32 get_magnitude_bits(F32 value) {
  return hn::And(as<int32_t>(value), splat(float_magnitude_mask));
}

class SmallFloat {
 public:
  explicit SmallFloat(const TypeInfo& type)
      : dropped_bits_(23 - type.mantissa_bits),
        bits_above_(32 - type.bits),
        min_exponent_((129 - (1 << (type.exponent_bits - 1))) << 23),
        magnitude_mask_((1 << (type.bits - 1)) - 1),
        implicit_one_(1 << type.mantissa_bits),
        // float16 overflows to infinity, whose code follows the largest; the others saturate.
        ceiling_(std::bit_cast<int32_t>(type.bits == 16 ? 65536.0F : float(type.largest))),
        last_finite_(magnitude_mask_ - (type.specials == TypeInfo::Specials::ieee ? implicit_one_
                                        : type.specials == TypeInfo::Specials::nan_only ? 1
                                                                                        : 0)) {}

  /// The code without its sign. Rounds to nearest, ties to even; NaN is all ones, which
  /// in a type with no NaN is the ceiling's code anyway.
  template <bool HasNan = true>
  HWY_INLINE I32 encode_magnitude(F32 value) const {
    const I32 magnitude = hn::Min(get_magnitude_bits(value), splat(ceiling_));
    const I32 exponent =
        hn::Max(hn::And(magnitude, splat(float_exponent_mask)), splat(min_exponent_));
    // Adding a float whose last place is the code's makes the hardware round. That float's low
    // bits hold the code's exponent field, so the sum's low bits are the code.
    const I32 field =
        HWY_TARGET == HWY_SSE4
            ? hn::ShiftRightSame(exponent, dropped_bits_)
            : as<int32_t>(hn::Shr(as<uint32_t>(exponent), splat<uint32_t>(dropped_bits_)));
    const I32 magic = hn::Add(hn::Add(exponent, field),
                              splat((dropped_bits_ << 23) - (min_exponent_ >> dropped_bits_)));
    const I32 sum = as<int32_t>(hn::Add(as<float>(magnitude), as<float>(magic)));
    const I32 mask = splat(magnitude_mask_);
    if constexpr (!HasNan) return hn::And(sum, mask);
    const auto is_number = hn::RebindMask(Tag<int32_t>(), hn::Eq(value, value));
    return hn::IfThenElse(is_number, hn::And(sum, mask), mask);
  }

  /// The float16 whose value, times get_float16_gain(), is that of a code of 8 bits or fewer.
  HWY_INLINE I16 to_float16(I16 code) const {
    const I16 at_top = hn::Mul(code, splat<int16_t>(1 << (bits_above_ - 16)));
    const I16 magnitude = hn::And(code, splat<int16_t>(magnitude_mask_));
    const I16 fields = hn::Mul(magnitude, splat<int16_t>(1 << (dropped_bits_ - 13)));
    const auto is_special = hn::Gt(magnitude, splat<int16_t>(last_finite_));
    return hn::OrAnd(hn::IfThenElse(is_special, hn::Or(fields, splat<int16_t>(0x7C00)), fields),
                     at_top, splat<int16_t>(INT16_MIN));
  }
  float get_float16_gain() const { return std::bit_cast<float>(min_exponent_ + (14 << 23)); }

  /// For targets that cannot widen float16.
  HWY_INLINE F32 decode(I32 code) const {
    const I32 magnitude = hn::And(code, splat(magnitude_mask_));
    const I32 fields = hn::ShiftLeftSame(magnitude, dropped_bits_);
    const I32 normal = hn::Add(fields, splat(min_exponent_ - (1 << 23)));
    // A subnormal is the same bits in the least normal binade, less that binade's start.
    const F32 min_normal = as<float>(splat(min_exponent_));
    const F32 subnormal = hn::Sub(hn::Or(as<float>(fields), min_normal), min_normal);
    I32 bits =
        hn::IfThenElse(hn::Lt(magnitude, splat(implicit_one_)), as<int32_t>(subnormal), normal);
    bits = hn::IfThenElse(hn::Gt(magnitude, splat(last_finite_)),
                          hn::Or(fields, splat(float_exponent_mask)), bits);
    return as<float>(
        hn::OrAnd(bits, hn::ShiftLeftSame(code, bits_above_), splat(~float_magnitude_mask)));
  }

 private:
  int dropped_bits_;
  int bits_above_;
  int32_t min_exponent_;
  int32_t magnitude_mask_;
  int32_t implicit_one_;
  int32_t ceiling_;
  int32_t last_finite_;
};

}  // namespace tessera::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
