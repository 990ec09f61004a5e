// The general block kernels: `copy` only changes the order, and `staged` also runs any Converters,
// in scratch memory where their runs would be short.
#include "tessera/transfer/blocking.h"

namespace tessera::transfer {
namespace {

using Buffer = Block::Buffer;

class StageBuilder {
 public:
  StageBuilder(const BlockProblem& problem, const HardwareConfig& hardware)
      : problem_(problem), chain_(problem.chain), hardware_(hardware), view_(problem.input) {}

  Block build() && {
    const BlockView& output = problem_.output;
    for (const auto& converter : chain_.before) {
      add_conversion(converter, problem_.input_order,
                     chain_.after.empty() && converter == chain_.before.back());
    }
    const int64_t padding = chain_.destination.has_padding ? problem_.padding : 0;
    if (chain_.is_fill || padding > 0) {
      add_copy(chain_.after.empty()
                   ? output
                   : make_scratch_view(problem_.output_order, chain_.after[0]->get_source_size()),
               padding);
    }
    for (const auto& converter : chain_.after)
      add_conversion(converter, problem_.output_order, converter == chain_.after.back());
    if (view_.buffer != Buffer::output) add_copy(output, 0);
    return std::move(block_);
  }

 private:
  /// The scratch buffer that is not in use, with the block stored densely.
  BlockView make_scratch_view(const AxisOrder& order, int64_t element_size) const {
    const bool is_first_free = view_.buffer != Buffer::first_scratch;
    BlockView view{is_first_free ? Buffer::first_scratch : Buffer::second_scratch,
                   {element_size},
                   order.extents};
    int64_t bytes = element_size;
    for (const size_t i : order.axes) {
      view.strides[i] = bytes;
      bytes *= order.extents[i];
    }
    view.scratch_bytes = round_up(bytes, 64) + 64;
    return view;
  }

  void add_conversion(const std::shared_ptr<const Converter>& converter, const AxisOrder& order,
                      bool is_last) {
    const BlockView& output = problem_.output;
    const auto make_conversion = [&](const BlockView& destination, bool uses_index) {
      const Conversion conversion =
          problem_.make_conversion(converter, order, view_, destination, uses_index);
      return gather_channel_blocks(conversion, 0).value_or(conversion);
    };
    const auto is_efficient = [&](const BlockView& destination) {
      const Conversion conversion = make_conversion(destination, false);
      const int64_t count = conversion.get_run_length();
      return (conversion.channel_block_stride && destination.buffer == Buffer::output) ||
             converter->is_efficient_for(count, hardware_) || count == order.element_count;
    };
    const auto writes_output = [&] {
      return is_last &&
             (output.format.is_packed || (problem_.padding == 0 && is_efficient(output)));
    };
    const auto make_scratch = [&] {
      return make_scratch_view(order, converter->get_destination_size());
    };
    const bool is_direct = !converter->uses_index() && !output.format.is_packed && writes_output();
    if (!is_direct && !view_.format.is_packed && !is_efficient(make_scratch())) {
      add_copy(make_scratch_view(order, converter->get_source_size()), 0);
    }
    const BlockView destination = writes_output() ? output : make_scratch();
    add_stage(destination, make_conversion(destination, converter->uses_index()));
  }

  StridedCopy make_copy(const BlockView& source, const BlockView& destination,
                        int64_t padding) const {
    const bool reads_input = source.buffer == Buffer::input;
    LoopNest nest{.loops = {},
                  .element = {destination.format.element_size, source.format.byte_stride,
                              destination.format.byte_stride},
                  .padding = padding,
                  .pad = chain_.pad,
                  .source_is_scratch = !reads_input || chain_.source_is_scratch,
                  .prefetch_enabled = reads_input && chain_.prefetch_enabled};
    // The padded axis must be the last.
    for (const bool is_padded : {false, true}) {
      for (size_t i = 0; const Axis& axis : problem_.axes) {
        if ((axis.padding > 0) == is_padded)
          nest.loops.push_back({axis.extent, source.strides[i], destination.strides[i]});
        ++i;
      }
    }
    return reads_input && chain_.is_fill ? StridedCopy::make_fill(nest, hardware_)
                                         : StridedCopy(nest, hardware_);
  }

  void add_copy(const BlockView& destination, int64_t padding) {
    std::vector<std::pair<BlockView, StridedCopy>> best{
        {destination, make_copy(view_, destination, padding)}};
    double min_cost = best[0].second.estimate_cost();
    // Short runs suit no shuffle. Two copies, one of which only gathers or scatters, may be faster.
    const bool has_free_buffer =
        view_.buffer == Buffer::input || destination.buffer == Buffer::output;
    if (has_free_buffer && !chain_.is_fill) {
      for (const AxisOrder* order : {&problem_.input_order, &problem_.output_order}) {
        BlockView middle = make_scratch_view(*order, destination.format.element_size);
        if (middle.buffer == destination.buffer) middle.buffer = Buffer::second_scratch;
        StridedCopy first = make_copy(view_, middle, 0);
        StridedCopy second = make_copy(middle, destination, padding);
        const double cost =
            hardware_.two_pass_penalty * (first.estimate_cost() + second.estimate_cost());
        if (cost >= min_cost) continue;
        min_cost = cost;
        best = {{middle, std::move(first)}, {destination, std::move(second)}};
      }
    }
    for (auto& [view, operation] : best) add_stage(view, std::move(operation));
  }

  void add_stage(const BlockView& destination, Block::Operation operation) {
    block_.add_stage(destination.buffer, destination.scratch_bytes, std::move(operation));
    view_ = destination;
  }

  const BlockProblem& problem_;
  const ConversionChain& chain_;
  const HardwareConfig& hardware_;
  /// What the last stage wrote.
  BlockView view_;
  Block block_;
};

Block build_stages(const BlockProblem& problem, const HardwareConfig& hardware) {
  return StageBuilder(problem, hardware).build();
}

BlockLimits get_copy_limits(const BlockProblem& problem, const HardwareConfig& hardware) {
  const int64_t size = problem.chain.destination.element_size;
  const BlockLimits in_l1{hardware.medium_run_bytes, hardware.copy_block_bytes / size};
  if (problem.axes.empty()) return in_l1;
  const auto [extent, stride, padding] = problem.axes[0];
  if (stride.source == size) {
    // Short runs share cache lines, which must stay cached until their neighbours are copied.
    return extent * size < hardware.short_run_bytes
               ? in_l1
               : BlockLimits{hardware.max_run_bytes, hardware.l2_block_bytes / size};
  }
  // Even a small block reads short source rows sequentially.
  if (stride.source > 0 && stride.source < hardware.long_run_bytes && padding == 0) {
    return {hardware.medium_run_bytes, hardware.l1_block_bytes / size};
  }
  const auto make_square = [&](int64_t side) {
    return BlockLimits{side, side / size * side / size};
  };
  if (!hardware.has_cache_conflict(stride.source, simd::cache_line)) {
    return padding > 0
               ? in_l1
               : make_square(size == 1 ? hardware.medium_run_bytes : hardware.long_run_bytes);
  }
  if (extent < 32 || stride.source == 0) return in_l1;
  // Wide tiles consume a cache line at once, and so can afford longer runs.
  const bool is_wide = hardware.vector_bytes > 16 && stride.source % hardware.get_way_bytes() == 0;
  return make_square(is_wide ? hardware.medium_run_bytes : hardware.short_run_bytes);
}

BlockLimits get_staged_limits(const BlockProblem& problem, const HardwareConfig& hardware) {
  const ConversionChain& chain = problem.chain;
  // Choosing block scales has a higher cost for each block.
  const int64_t block_bytes = hardware.staged_block_bytes * (chain.destination.is_packed ? 2 : 1);
  // The widest type in scratch memory counts, or else the narrower tensor's.
  int64_t size = std::min(chain.source.element_size, chain.destination.element_size);
  for (const auto& converter : chain.before)
    size = std::max(size, converter->get_destination_size());
  for (const auto& converter : chain.after) size = std::max(size, converter->get_source_size());
  // Narrowing gains more from sequential reads than from writing more than a line at a time.
  return {follows_input(problem, hardware) ? simd::cache_line : hardware.long_run_bytes,
          block_bytes / size};
}

}  // namespace

constexpr BlockKernel copy{
    {"copy", [](auto& problem, auto&) { return problem.chain.is_copy(); }, build_stages},
    [](auto& problem, auto& hardware) {
      return grow_block(problem, get_copy_limits(problem, hardware), hardware);
    }};

constexpr BlockKernel staged{
    {"staged", simd::supports_any_problem, build_stages}, [](auto& problem, auto& hardware) {
      return grow_block(problem, get_staged_limits(problem, hardware), hardware);
    }};

}  // namespace tessera::transfer
