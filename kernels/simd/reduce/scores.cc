#include "tessera/simd/reduce/scores.h"

#include <cmath>
#include <numbers>

#include "tessera/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tessera/simd/reduce/scores.cc"
#include <hwy/foreach_target.h>

#include "tessera/simd/reduce/compare_codes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::simd::HWY_NAMESPACE {

/// 2 to the power of `value * factor`, which must be within -126 to 126. The relative error is 3e-6
/// with a polynomial of `Degree` 4, and 2e-7 with one of 5.
template <int Degree, class V>
HWY_INLINE V compute_power_of_two(V value, V factor) {
  static constexpr auto coefficients = [] {
    if constexpr (Degree == 4) {
      return std::array{0.00957010F, 0.05591786F, 0.24024744F, 0.69312181F, 0.99999926F};
    } else {
      return std::array{0.0013264727F, 0.009671513F, 0.055507336F, 0.24022242F, 0.693147F, 1.0F};
    }
  }();
  const hn::DFromV<V> d;
  const hn::RebindToSigned<decltype(d)> integer_tag;
  // The sum has the nearest integer in its low bits.
  const V bias = hn::Set(d, 0x1.8p23F);
  const V shifted = hn::MulAdd(value, factor, bias);
  const V fraction = hn::MulAdd(value, factor, hn::Sub(bias, shifted));
  V power = hn::Set(d, coefficients[0]);
  HWY_UNROLL(5)
  for (int i = 1; i <= Degree; ++i)
    power = hn::MulAdd(power, fraction, hn::Set(d, coefficients[i]));
  return hn::BitCast(d, hn::Add(hn::BitCast(integer_tag, power),
                                hn::ShiftLeft<23>(hn::BitCast(integer_tag, shifted))));
}

/// For arguments of at most 0. The lower bound avoids subnormal results. NaN gives any result.
template <class D>
HWY_INLINE hn::Vec<D> compute_exponential(D d, hn::Vec<D> argument) {
  return compute_power_of_two<5>(hn::Max(argument, hn::Set(d, -80.0F)),
                                 hn::Set(d, std::numbers::log2e_v<float>));
}

ValueRange sanitize_values(float* values, int64_t count) {
  const Tag<float> d;
  const F32 highest = splat(INFINITY);
  const F32 lowest = splat(-INFINITY);
  constexpr int64_t vector_count = 2;
  for (int64_t k = 0; k < vector_count; ++k) store(lowest, values + count + k * lanes<float>);
  F32 minima[vector_count] = {highest, highest};
  F32 maxima[vector_count] = {lowest, lowest};
  auto are_valid = hn::Lt(lowest, highest);
  for (int64_t first = 0; first < count; first += vector_count * lanes<float>) {
    HWY_UNROLL(2)
    for (int64_t k = 0; k < vector_count; ++k) {
      float* const address = values + first + k * lanes<float>;
      const auto is_valid = hn::Lt(load<float>(address), highest);
      const F32 value = hn::IfThenElse(is_valid, load<float>(address), lowest);
      store(value, address);
      are_valid = hn::And(are_valid, is_valid);
      maxima[k] = hn::Max(maxima[k], value);
      minima[k] = hn::Min(minima[k], hn::IfThenElse(hn::Gt(value, lowest), value, highest));
    }
  }
  return {hn::GetLane(hn::MinOfLanes(d, hn::Min(minima[0], minima[1]))),
          hn::GetLane(hn::MaxOfLanes(d, hn::Max(maxima[0], maxima[1]))),
          !hn::AllTrue(d, are_valid)};
}

HWY_FLATTEN float sum_exponentials(const float* values, int64_t count, float maximum) {
  const Tag<float> d;
  F32 sums[2] = {hn::Zero(d), hn::Zero(d)};
  for (int64_t first = 0; first < count; first += 2 * lanes<float>) {
    HWY_UNROLL(2)
    for (int64_t k = 0; k < 2; ++k) {
      const F32 value = load<float>(values + first + k * lanes<float>);
      sums[k] = hn::Add(sums[k], compute_exponential(d, hn::Sub(value, splat(maximum))));
    }
  }
  return hn::GetLane(hn::SumOfLanes(d, hn::Add(sums[0], sums[1])));
}

HWY_FLATTEN std::array<float, 4> compute_mean_bins(const float* logits, int64_t bin_count) {
  const hn::CappedTag<float, 8> d;
  using V = hn::Vec<decltype(d)>;
  constexpr int64_t step = hn::MaxLanes(d);
  const V lowest = hn::Set(d, -0x1p100F);
  // The sides are the inner loops, so that their dependency chains overlap.
  const auto for_each_vector = [&](const auto& visit) TESSERA_INLINE {
    for (int64_t bin = 0; bin < bin_count; bin += step) {
      const auto is_inside = hn::FirstN(d, bin_count - bin);
      HWY_UNROLL(4)
      for (int side = 0; side < 4; ++side)
        visit(side, bin,
              hn::IfThenElse(is_inside, load(d, logits + side * bin_count + bin), lowest));
    }
  };
  V maxima[4] = {lowest, lowest, lowest, lowest};
  for_each_vector([&](int side, int64_t, V value)
                      TESSERA_INLINE { maxima[side] = hn::Max(maxima[side], value); });
  V sums[4];
  V moments[4];
  HWY_UNROLL(4)
  for (int side = 0; side < 4; ++side) {
    maxima[side] = hn::MaxOfLanes(d, maxima[side]);
    sums[side] = moments[side] = hn::Zero(d);
  }
  const V offsets = hn::Iota(d, 0);
  for_each_vector([&](int side, int64_t bin, V value) TESSERA_INLINE {
    // The product with 0 makes the weight NaN if the logit is not finite.
    const V weight =
        hn::MulAdd(value, hn::Zero(d), compute_exponential(d, hn::Sub(value, maxima[side])));
    sums[side] = hn::Add(sums[side], weight);
    moments[side] = hn::MulAdd(weight, hn::Add(offsets, hn::Set(d, bin)), moments[side]);
  });
  std::array<float, 4> means;
  HWY_UNROLL(4)
  for (int side = 0; side < 4; ++side) {
    means[side] =
        hn::GetLane(hn::SumOfLanes(d, moments[side])) / hn::GetLane(hn::SumOfLanes(d, sums[side]));
  }
  return means;
}

/// A vector whose 16-byte block i is get_block(First + i).
template <size_t First = 0, class D, typename GetBlock>
HWY_INLINE hn::Vec<D> combine_blocks(D d, const GetBlock& get_block) {
  constexpr size_t block_count = sizeof(hn::Vec<D>) / 16;
  if constexpr (block_count == 1) {
    return get_block(First);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, combine_blocks<First + block_count / 2>(half, get_block),
                       combine_blocks<First>(half, get_block));
  }
}

HWY_FLATTEN void compute_mean_code_bins(std::span<const StoredBox> boxes) {
  // Each 16-byte block has one box, and each of its lanes has one side.
  constexpr size_t step = vector_bytes / 16;
  for (size_t first = 0; first < boxes.size(); first += step) {
    const auto get_box = [&](size_t i) TESSERA_INLINE {
      return &boxes[std::min(first + i, boxes.size() - 1)];
    };
    const F32 scales = combine_blocks(Tag<float>(), [&](size_t i) TESSERA_INLINE {
      return hn::Set(hn::Full128<float>(), get_box(i)->scale);
    });
    // Each code is converted from the highest byte of its lane.
    const F32 factors = hn::Mul(scales, splat(0x1p-24F * std::numbers::log2e_v<float>));
    U8 codes[4];
    HWY_UNROLL(4)
    for (int64_t side = 0; side < 4; ++side) {
      codes[side] = combine_blocks(Tag<uint8_t>(), [&](size_t i) TESSERA_INLINE {
        const hn::Full128<uint8_t> d;
        return hn::Xor(load(d, get_box(i)->data + side * get_box(i)->side_stride),
                       hn::Set(d, get_box(i)->sign_mask));
      });
    }
    transpose_within_blocks<4>(codes);
    F32 sum = splat(0.0F);
    F32 moment = sum;
    HWY_UNROLL(16)
    for (int bin = 15; bin >= 0; --bin) {
      const I32 words = as<int32_t>(codes[bin / 4]);
      codes[bin / 4] = as<uint8_t>(hn::ShiftLeft<8>(words));
      // A weight is added to the moment once for each lower bin.
      moment = hn::Add(moment, sum);
      sum = hn::Add(sum,
                    compute_power_of_two<4>(to_float(hn::And(words, splat(-(1 << 24)))), factors));
    }
    float means[lanes<float>];
    store(hn::Div(moment, sum), means);
    for (size_t i = 0; i < step; ++i)
      std::memcpy(get_box(i)->values, means + 4 * i, 4 * sizeof(float));
  }
}

bool has_overlap(const BoxGroup* boxes, const std::array<float, 6>& box, float iou) {
  const hn::CappedTag<float, BoxGroup::capacity> d;
  for (; boxes != nullptr; boxes = boxes->next) {
    for (size_t first = 0; first < BoxGroup::capacity; first += hn::MaxLanes(d)) {
      const auto get_field = [&](int field)
                                 TESSERA_INLINE { return load(d, &boxes->fields[field][first]); };
      const auto get_extent = [&](int axis) TESSERA_INLINE {
        return hn::Sub(hn::Min(get_field(axis + 2), hn::Set(d, box[axis + 2])),
                       hn::Max(get_field(axis), hn::Set(d, box[axis])));
      };
      const auto shared_area = hn::Mul(hn::Max(get_extent(0), hn::Zero(d)), get_extent(1));
      const auto union_area = hn::Sub(hn::Add(get_field(4), hn::Set(d, box[4])), shared_area);
      if (!hn::AllFalse(d, hn::And(hn::Gt(shared_area, hn::Mul(union_area, hn::Set(d, iou))),
                                   hn::Eq(get_field(5), hn::Set(d, box[5]))))) {
        return true;
      }
    }
  }
  return false;
}

void fill_mask(const float* planes, int64_t plane_stride, const float* weights, int64_t plane_count,
               int64_t count, uint16_t instance, uint16_t* pixels) {
  const Tag<float> d;
  const hn::Rebind<uint16_t, Tag<float>> narrow_tag;
  constexpr int64_t vector_count = 4;
  for (int64_t first = 0; first < count; first += vector_count * lanes<float>) {
    F32 sums[vector_count] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    for (int64_t plane = 0; plane < plane_count; ++plane) {
      HWY_UNROLL(4)
      for (int64_t k = 0; k < vector_count; ++k) {
        const F32 value = load<float>(planes + plane * plane_stride + first + k * lanes<float>);
        sums[k] = hn::MulAdd(value, splat(weights[plane]), sums[k]);
      }
    }
    HWY_UNROLL(4)
    for (int64_t k = 0; k < vector_count; ++k) {
      const int64_t pixel = first + k * lanes<float>;
      const auto is_inside = hn::FirstN(d, std::max<int64_t>(count - pixel, 0));
      const auto is_covered =
          hn::RebindMask(Tag<int32_t>(), hn::And(hn::Gt(sums[k], hn::Zero(d)), is_inside));
      const auto covered =
          hn::DemoteTo(narrow_tag, hn::IfThenElseZero(is_covered, splat<int32_t>(instance)));
      const auto previous = load(narrow_tag, pixels + pixel);
      store(hn::IfThenElse(hn::Eq(previous, hn::Zero(narrow_tag)), covered, previous),
            pixels + pixel);
    }
  }
}

template <typename T>
constexpr CodeMicrokernels code_microkernels{find_at_least<T>, update_argmax_from_planes<T>,
                                             update_argmax_from_pixels<T>};

CodeMicrokernels select_code_microkernels(Type type) {
  if (type == Type::float16) return {find_at_least<int16_t>, nullptr, nullptr};
  if (type == Type::int8) return code_microkernels<int8_t>;
  return type == Type::uint8 ? code_microkernels<uint8_t> : code_microkernels<float>;
}

FloatMicrokernels select_float_microkernels() {
  return {sanitize_values, sum_exponentials,    compute_mean_bins, compute_mean_code_bins,
          has_overlap,     transpose_to_planes, fill_mask};
}

}  // namespace tessera::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessera::simd {

CodeMicrokernels get_code_microkernels(Type type, const HardwareConfig& hardware) {
  return TESSERA_DISPATCH(hardware.target, select_code_microkernels)(type);
}

FloatMicrokernels get_float_microkernels(const HardwareConfig& hardware) {
  return TESSERA_DISPATCH(hardware.target, select_float_microkernels)();
}

}  // namespace tessera::simd
#endif
