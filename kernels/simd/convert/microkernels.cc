#include "tessera/simd/convert/microkernels.h"

#include "tessera/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tessera/simd/convert/microkernels.cc"
#include <hwy/foreach_target.h>

#include "tessera/simd/convert/decode_loops-inl.h"
#include "tessera/simd/convert/encode-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::simd::HWY_NAMESPACE {
namespace {

void flip_sign(const NumberFormat&, const QuantizationTable&, const Runs& runs) {
  const RunIterator<1, 1, run_step> iterator(runs, false);
  for_each_run(runs, [&](auto* source, auto* destination, int64_t) TESSERA_INLINE {
    iterator.for_each_step(
        source, destination, [](auto input, auto* output, int64_t) TESSERA_INLINE {
          store(hn::Xor(input.load(Tag<uint8_t>(), 0), splat<uint8_t>(0x80)), output);
        });
  });
}

}  // namespace

ConvertMicrokernels list_convert_microkernels() {
  return {run_step, select_decoder, select_encoder,      {flip_sign, run_step},
          pack,     unpack,         choose_block_scales, read_block_scales};
}

}  // namespace tessera::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessera::simd {

ConvertMicrokernels get_convert_microkernels(const HardwareConfig& hardware) {
  return TESSERA_DISPATCH(hardware.target, list_convert_microkernels)();
}

}  // namespace tessera::simd
#endif
