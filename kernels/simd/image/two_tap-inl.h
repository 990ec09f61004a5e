// Resampling with two taps along each axis.
#if defined(TESSERA_SIMD_IMAGE_TWO_TAP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TESSERA_SIMD_IMAGE_TWO_TAP_INL_H
#undef TESSERA_SIMD_IMAGE_TWO_TAP_INL_H
#else
#define TESSERA_SIMD_IMAGE_TWO_TAP_INL_H
#endif

#include "tessera/simd/extra_ops-inl.h"
#include "tessera/simd/image/microkernels.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::simd::HWY_NAMESPACE {

inline constexpr int64_t lookup_block_bytes = hn::MaxLanes(PermuteTag());
inline constexpr int64_t lookup_blocks = vector_bytes / lookup_block_bytes;
using Form = TwoTapTable::Form;

/// Resamples output row `y`, a vector at a time. `Windows` is 0 for any number.
template <int Registers, int Windows, int Components, int Rows, Form TableForm>
class TwoTapSampler {
 public:
  HWY_INLINE TwoTapSampler(const TwoTapTable& table, const TwoTapSource& source, int64_t y)
      : windows_(Windows > 0 ? Windows : table.windows),
        rows_(get_rows(source, y)),
        upcoming_rows_(get_rows(source, y + source.prefetch_rows)),
        offsets_(table.offsets),
        indices_(table.indices),
        weights_{table.weights, table.weights},
        second_weight_(splat<int16_t>(source.taps[y].weight)),
        first_weight_(hn::Sub(splat<int16_t>(16384), second_weight_)),
        component_step_(splat(source.component_step)) {
    if constexpr (TableForm == Form::product) {
      const int quarters = source.taps[y].weight >> 12;
      weights_[0] += (4 - quarters) * table.vectors * vector_bytes;
      weights_[1] += quarters * table.vectors * vector_bytes;
    }
  }

  /// What the table has for one vector, except for its windows after the first.
  struct Lookup {
    int64_t slot;
    std::array<int32_t, lookup_blocks> offsets;
    U8 indices;
    U8 weights[2];
  };

  HWY_INLINE Lookup load_lookup(int64_t index) const {
    const int64_t slot = index * (Windows > 0 ? Windows : windows_);
    Lookup lookup{slot,
                  {},
                  load<uint8_t>(indices_ + slot * vector_bytes),
                  {load<uint8_t>(weights_[0] + index * vector_bytes),
                   load<uint8_t>(weights_[1] + index * vector_bytes)}};
    for (int i = 0; i < lookup_blocks; ++i) lookup.offsets[i] = offsets_[slot * lookup_blocks + i];
    return lookup;
  }

  /// Prefetches `bytes` of the upcoming rows, from `shift` bytes after the first window of
  /// `vector`.
  HWY_INLINE void prefetch_rows(const Lookup& vector, int64_t shift, int64_t bytes) const {
    HWY_UNROLL(2)
    for (int row = 0; row < Rows; ++row) {
      HWY_UNROLL(3)
      for (int64_t line = 0; line < bytes; line += cache_line)
        prefetch(upcoming_rows_[row], shift + vector.offsets[0] + line);
    }
  }

  /// Writes a vector of each component, from `shift` bytes after the windows of `vector`.
  template <bool Prefetches = false>
  HWY_INLINE void sample(const Lookup& vector, I16* results, int64_t shift = 0) const {
    U8 taps[Rows][Components];
    const auto gather = [&](const int32_t* offsets, U8 first_lookup, bool is_first) TESSERA_INLINE {
      HWY_UNROLL(2)
      for (int row = 0; row < Rows; ++row) {
        const ByteWindow<Registers> window(rows_[row] + shift, offsets);
        U8 lookup = first_lookup;
        HWY_UNROLL(3)
        for (U8& found : taps[row]) {
          found = is_first ? window.gather(lookup) : window.merge(found, lookup, first_lookup);
          lookup = hn::Add(lookup, component_step_);
        }
        for (int64_t line = 0; Prefetches && line < Registers * lookup_block_bytes;
             line += cache_line)
          __builtin_prefetch(upcoming_rows_[row] + offsets[0] + line);
      }
    };
    gather(vector.offsets.data(), vector.indices, true);
    for (int window = 1; window < (Windows > 0 ? Windows : windows_); ++window) {
      const int64_t slot = vector.slot + window;
      gather(offsets_ + slot * lookup_blocks, load<uint8_t>(indices_ + slot * vector_bytes), false);
    }

    const U8 weights = vector.weights[0];
    const I16 center = splat<int16_t>(128 * 128);
    HWY_UNROLL(3)
    for (int component = 0; component < Components; ++component) {
      const U8 upper = taps[0][component];
      const U8 lower = taps[Rows - 1][component];
      if constexpr (TableForm == Form::average) {
        results[component] = hn::Sub(average_pairs<Rows>(upper, lower), center);
      } else if constexpr (TableForm == Form::product) {
        results[component] =
            hn::Sub(sum_products<Rows>(upper, weights, lower, vector.weights[1]), center);
      } else {
        results[component] =
            blend_rows<Rows>(blend_pairs(upper, weights), blend_pairs(lower, weights),
                             first_weight_, second_weight_);
      }
    }
  }

 private:
  static HWY_INLINE std::array<const std::byte*, 2> get_rows(const TwoTapSource& source,
                                                             int64_t y) {
    const std::byte* first = source.plane + source.taps[y].first * source.stride;
    return {first, source.taps[y].weight > 0 ? first + source.stride : first};
  }

  int windows_;
  std::array<const std::byte*, 2> rows_;
  std::array<const std::byte*, 2> upcoming_rows_;
  const int32_t* offsets_;
  const uint8_t* indices_;
  const uint8_t* weights_[2];
  I16 second_weight_;
  I16 first_weight_;
  U8 component_step_;
};

}  // namespace tessera::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
