#include "tessera/simd/image/microkernels.h"

#include "tessera/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tessera/simd/image/microkernels.cc"
#include <hwy/foreach_target.h>

#include "tessera/simd/image/color-inl.h"
#include "tessera/simd/image/separable-inl.h"
#include "tessera/simd/image/transposed_two_tap-inl.h"
#include "tessera/simd/image/two_tap-inl.h"
#include "tessera/simd/image/unscaled_color-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::simd::HWY_NAMESPACE {
namespace {

template <int Registers, int Windows, int Components, int Rows, Form TableForm>
HWY_FLATTEN void blend(const TwoTapTable& columns, const TwoTapRows& rows) {
  // Copies, which no store can alias.
  const TwoTapTable table = columns;
  const TwoTapRows args = rows;
  const auto run = [&](auto prefetches) TESSERA_INLINE {
    for (int64_t y = 0; y < args.count; ++y) {
      const TwoTapSampler<Registers, Windows, Components, Rows, TableForm> sampler(table, args, y);
      int16_t* output = args.output + y * args.row_pitch;
      for (int64_t index = 0; index < table.vectors; ++index, output += lanes<int16_t>) {
        I16 results[Components];
        sampler.template sample<prefetches>(sampler.load_lookup(index), results);
        HWY_UNROLL(3)
        for (int i = 0; i < Components; ++i) store(results[i], output + i * args.component_pitch);
      }
    }
  };
  // Only the chroma of packed YUV has a plane that is already prefetched.
  if constexpr (Components == 2) {
    if (args.prefetch_rows == 0) return run(std::false_type());
  }
  run(std::true_type());
}

template <int Registers, int Windows, int Components = 1>
TwoTapMicrokernel select_by_shape(const TwoTapTable& table, int components, int rows) {
  if constexpr (Components < 3) {
    if (components > Components)
      return select_by_shape<Registers, Windows, Components + 1>(table, components, rows);
  }
  constexpr TwoTapMicrokernel kernels[2][2]{
      {blend<Registers, Windows, Components, 1, Form::general>,
       blend<Registers, Windows, Components, 2, Form::general>},
      {blend<Registers, Windows, Components, 1, Form::average>,
       blend<Registers, Windows, Components, 2, Form::average>}};
  return kernels[table.form == Form::average][rows - 1];
}

template <int Registers = 1>
TwoTapMicrokernel select_two_tap(const TwoTapTable& table, int components, int rows) {
  if constexpr (Registers < max_window_registers) {
    if (table.registers > Registers) return select_two_tap<2 * Registers>(table, components, rows);
  } else {
    if (table.windows > 2) return select_by_shape<Registers, 0>(table, components, rows);
    if (table.windows == 2) return select_by_shape<Registers, 2>(table, components, rows);
  }
  return select_by_shape<Registers, 1>(table, components, rows);
}

template <typename T>
void average_rows(T* row, const T* other, int64_t count) {
  for (int64_t x = 0; x < count; x += lanes<T>) {
    const Vector<T> first = load<T>(row + x);
    const Vector<T> second = load<T>(other + x);
    if constexpr (std::is_same_v<T, float>) {
      store(hn::Mul(hn::Add(first, second), splat(0.5F)), row + x);
    } else {
      store(hn::Add(hn::ShiftRight<1>(first), hn::ShiftRight<1>(second)), row + x);
    }
  }
}

}  // namespace

ImageMicrokernels list_image_microkernels() {
  return {.lookup_block_bytes = lookup_block_bytes,
          .max_window_registers = max_window_registers,
          .has_adjacent_taps = has_adjacent_taps,
          .taps = select_two_tap<>,
          .tile_filter = select_tile_filter,
          .tile_transposes = {transpose_tile<1>, transpose_tile<2>},
          .yuv_tiles = {{{write_yuv_tile<1, 1>, write_yuv_tile<1, 2>},
                         {write_yuv_tile<2, 1>, write_yuv_tile<2, 2>}}},

          .separable_int16 = list_separable_microkernels<int16_t>(filter_byte_rows),
          .separable_float = list_separable_microkernels<float>(filter_rows<float, uint8_t, false>),
          .average_fixed = average_rows<int16_t>,
          .average_floats = average_rows<float>,
          .unscaled_to_codes = select_unscaled_to_codes,
          .unscaled_to_floats = select_unscaled_to_floats,
          .fixed_to_codes = select_to_codes,
          .fixed_to_floats = select_to_floats<int16_t>,
          .floats_to_floats = select_to_floats<float>};
}

}  // namespace tessera::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessera::simd {

ImageMicrokernels get_image_microkernels(const HardwareConfig& hardware) {
  return TESSERA_DISPATCH(hardware.target, list_image_microkernels)();
}

}  // namespace tessera::simd
#endif
