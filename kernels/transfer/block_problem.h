// What a block kernel is given, and the table of block kernels.
#pragma once

#include "tessera/tensor/placement.h"
#include "tessera/transfer/block.h"

namespace tessera::transfer {

/// Where a block's elements are between two stages.
struct BlockView {
  Block::Buffer buffer;
  ElementFormat format;
  /// For each axis of the problem.
  std::vector<int64_t> strides = {};
  int64_t scratch_bytes = 0;
};

/// A block in the stored order of the input or of the output.
struct AxisOrder {
  int64_t TransferOffset::* index;
  /// Innermost first.
  std::vector<size_t> axes;
  /// For each axis of the problem, with any padding.
  std::vector<int64_t> extents = {};
  int64_t element_count = 1;
};

/// A loop nest to transfer: a whole box, or one block of it.
struct BlockProblem {
  BlockProblem(std::vector<Axis> nest, const ConversionChain& conversion_chain,
               int64_t missing_channel_count);

  Conversion make_conversion(std::shared_ptr<const Converter> converter, const AxisOrder& order,
                             const BlockView& source, const BlockView& destination,
                             bool uses_index = false) const;

  std::vector<Axis> axes;
  const ConversionChain& chain;
  /// The channels that the last channel block of each run lacks. See merge_partial_block().
  int64_t tail_padding;
  /// The padding of the one axis that may have some.
  int64_t padding = 0;
  BlockView input;
  BlockView output;
  AxisOrder input_order;
  AxisOrder output_order;
  /// From the input to the output, if there is no padding and one Converter that uses no index.
  std::optional<Conversion> direct_conversion;
};

/// A kernel chooses the size of a box's blocks. Each block then selects its own kernel, since one
/// at an edge has another shape.
struct BlockKernel : simd::KernelEntry<BlockProblem, Block> {
  /// Returns a block's extent along each axis.
  std::vector<int64_t> (*choose_extents)(const BlockProblem& problem,
                                         const HardwareConfig& hardware);
};

extern const BlockKernel decode_to_planes;
extern const BlockKernel convert_channel_blocks;
extern const BlockKernel convert_contiguous;
extern const BlockKernel copy;
extern const BlockKernel staged;
simd::KernelTable<BlockKernel> get_block_kernels();

// The rest belongs to convert_channel_blocks.

/// Joins the runs of `conversion` if they are channel blocks that are adjacent in the destination.
std::optional<Conversion> gather_channel_blocks(Conversion conversion, int64_t tail_padding);
/// One box for both, if `partial` is a partly filled channel block that follows those of `whole`.
std::optional<Box> merge_partial_block(Box whole, const Box& partial);
/// Whether `problem` selects convert_channel_blocks, with runs of `channel_count`.
bool gathers_all_channels(const BlockProblem& problem, int64_t channel_count,
                          const HardwareConfig& hardware);

}  // namespace tessera::transfer
