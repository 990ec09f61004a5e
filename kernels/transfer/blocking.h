// Splits a loop nest into blocks that stay in cache and have long runs in both tensors.
#pragma once

#include "tessera/transfer/block_problem.h"

namespace tessera::transfer {

/// When a block is large enough.
struct BlockLimits {
  /// A run of this many bytes, in either tensor, gains little from being longer.
  int64_t run_bytes;
  int64_t element_count;
  /// Without scratch memory, a block needs only the loops that one call of a microkernel runs.
  std::optional<int64_t> loop_count = {};
};

/// Whether blocks are visited in the input's order, rather than the output's.
bool follows_input(const BlockProblem& problem, const HardwareConfig& hardware);

/// Returns a block's extents. It doubles the shorter of the two tensors' runs until both are long,
/// and then the run of the tensor whose order the blocks follow.
std::vector<int64_t> grow_block(const BlockProblem& problem, const BlockLimits& limits,
                                const HardwareConfig& hardware);

/// Equal blocks of a loop nest.
struct Blocking {
  TransferOffset start;
  std::vector<Axis> inner;
  /// Innermost first.
  std::vector<Axis> outer;
};

/// Returns one Blocking for the whole blocks, and others for the remainders at the edges.
std::vector<Blocking> split_into_blocks(TransferOffset start, std::vector<Axis> axes,
                                        const ConversionChain& chain, int64_t tail_padding,
                                        const HardwareConfig& hardware);

}  // namespace tessera::transfer
