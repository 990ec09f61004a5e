// The running argmax that the argmax op and the candidate scan share.
#pragma once

#include <cstring>

#include "tessera/transfer/matrix_reader.h"

namespace tessera::detection {

/// `state` starts at the block's first row, and needs simd::vector_slack after its last.
inline void update_argmax(const simd::CodeMicrokernels& microkernels,
                          const transfer::MatrixReader::Block& block, int first_class,
                          simd::ArgmaxState state) noexcept {
  const int64_t end = block.rows.count * block.element_bytes;
  // A microkernel's last vector may overwrite the state of the rows after the block.
  std::array<std::byte, 2 * simd::cache_line> saved;
  std::memcpy(saved.data(), state.maxima + end, simd::cache_line);
  std::memcpy(saved.data() + simd::cache_line, state.classes + end, simd::cache_line);
  (block.is_planar ? microkernels.update_argmax_from_planes
                   : microkernels.update_argmax_from_pixels)(block.lines, first_class, state);
  std::memcpy(state.maxima + end, saved.data(), simd::cache_line);
  std::memcpy(state.classes + end, saved.data() + simd::cache_line, simd::cache_line);
}

}  // namespace tessera::detection
