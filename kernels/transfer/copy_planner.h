// The table of copy kernels, and what their planners share.
#pragma once

#include <optional>

#include "tessera/transfer/strided_copy.h"

namespace tessera::transfer {

/// A loop over bytes.
struct ByteLoop : Loop {
  /// The iterations at its end that write padding.
  int64_t padding = 0;
  /// Whether it iterates over an element's bytes, and so indexes the bytes of the pad value.
  bool indexes_pad = false;

  bool is_unpadded() const { return padding == 0 && !indexes_pad; }
  bool is_contiguous_with(const ByteLoop& inner) const {
    return is_unpadded() && inner.is_unpadded() && Loop::is_contiguous_with(inner);
  }
};

/// Sorts loops by their destination stride, and joins those that are contiguous.
std::vector<ByteLoop> normalize_loops(std::vector<ByteLoop> loops);
std::vector<ByteLoop> make_byte_loops(const LoopNest& nest);

/// These remove a loop, or return one of a single iteration if there is none.
Loop pop_innermost(std::vector<ByteLoop>& loops);
/// A short loop inside a microkernel would spend its time on loop overhead.
Loop pop_long_loop(std::vector<ByteLoop>& loops);

/// Puts `loops` around a microkernel. `cost` is that of one row.
CopyPass make_copy_pass(simd::CopyMicrokernel microkernel, simd::CopyParams params,
                        std::vector<ByteLoop> loops, double cost);

/// The values of a nest, without its padding.
struct CopyProblem {
  CopyProblem(LoopNest loop_nest, const HardwareConfig& hardware);

  LoopNest nest;
  simd::CopyMicrokernels microkernels;
  /// The bytes that are contiguous on both sides, and the normalised loops around them.
  int64_t run_bytes = 1;
  std::vector<ByteLoop> loops;
};

/// Only planning shows whether a kernel's tables can be built, so it may return nothing.
using CopyKernel = simd::KernelEntry<CopyProblem, std::optional<CopyPass>>;
extern const CopyKernel transpose;
extern const CopyKernel shuffle;
simd::KernelTable<CopyKernel> get_copy_kernels();

}  // namespace tessera::transfer
