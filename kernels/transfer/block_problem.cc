#include "tessera/transfer/block_problem.h"

namespace tessera::transfer {
namespace {

constexpr std::array block_kernels{&decode_to_planes, &convert_channel_blocks, &convert_contiguous,
                                   &copy, &staged};

AxisOrder make_axis_order(std::span<const Axis> axes, int64_t TransferOffset::* index,
                          bool is_padded) {
  AxisOrder order{index, sort_innermost_first(axes, index)};
  for (const Axis& axis : axes) {
    order.extents.push_back(axis.extent + (is_padded ? axis.padding : 0));
    order.element_count *= order.extents.back();
  }
  return order;
}

}  // namespace

simd::KernelTable<BlockKernel> get_block_kernels() { return block_kernels; }

BlockProblem::BlockProblem(std::vector<Axis> nest, const ConversionChain& conversion_chain,
                           int64_t missing_channel_count)
    : axes(std::move(nest)),
      chain(conversion_chain),
      tail_padding(missing_channel_count),
      input{Block::Buffer::input, chain.source},
      output{Block::Buffer::output, chain.destination},
      input_order(make_axis_order(axes, &TransferOffset::source_index, chain.source.has_padding)),
      output_order(make_axis_order(axes, &TransferOffset::destination_index,
                                   chain.destination.has_padding)) {
  for (const auto& [extent, stride, axis_padding] : axes) {
    padding += axis_padding;
    input.strides.push_back(chain.source.is_narrow ? stride.source_index : stride.source);
    output.strides.push_back(chain.destination.is_narrow ? stride.destination_index
                                                         : stride.destination);
  }
  if (chain.before.size() + chain.after.size() != 1 || chain.is_fill || padding > 0) return;
  const bool is_before = chain.after.empty();
  if (const auto& converter = (is_before ? chain.before : chain.after)[0];
      !converter->uses_index()) {
    direct_conversion =
        make_conversion(converter, is_before ? input_order : output_order, input, output);
  }
}

Conversion BlockProblem::make_conversion(std::shared_ptr<const Converter> converter,
                                         const AxisOrder& order, const BlockView& source,
                                         const BlockView& destination, bool uses_index) const {
  const int64_t source_step = source.format.byte_stride != 1 ? 1 : source.format.element_size;
  std::vector<Conversion::IndexedLoop> loops{
      {{1, source_step, destination.format.element_size}, uses_index}};
  for (const size_t i : order.axes) {
    if (order.extents[i] == 1) continue;
    loops.push_back({{order.extents[i], source.strides[i], destination.strides[i]},
                     uses_index ? axes[i].stride.*order.index : 0});
  }
  loops = simd::join_loops(loops);
  for (Loop& loop : loops) {
    if (source.format.is_narrow) loop.source = 0;
    if (destination.format.is_narrow) loop.destination = 0;
  }
  return {std::move(converter),
          order.index,
          destination.format.byte_stride == 1 ? loops[0].extent : 0,
          {loops.begin() + 1, loops.end()},
          source.format.byte_stride};
}

}  // namespace tessera::transfer
