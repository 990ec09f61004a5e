#include "tessera/transfer/block.h"

#include <numeric>

namespace tessera::transfer {

std::vector<size_t> sort_innermost_first(std::span<const Axis> axes,
                                         int64_t TransferOffset::* index) {
  std::vector<size_t> order(axes.size());
  std::ranges::iota(order, 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return axes[i].stride.*index; });
  return order;
}

void Conversion::run(size_t depth, const Converter::Run& run,
                     const Converter::Tensors& tensors) const noexcept {
  if (depth == 0) return converter->run(run, tensors);
  const IndexedLoop& loop = loops[depth - 1];
  for (int64_t i = 0; i < loop.extent; ++i) {
    const simd::Runs runs{run.source + i * loop.source,
                          run.destination + i * loop.destination,
                          count,
                          rows,
                          run.outer_loop,
                          channel_block_stride};
    this->run(depth - 1, {runs, run.index + i * loop.index}, tensors);
  }
}

void Block::add_stage(Buffer destination, size_t scratch_bytes, Operation operation) {
  if (auto* conversion = std::get_if<Conversion>(&operation);
      conversion != nullptr && !conversion->converter->uses_index() && !conversion->loops.empty()) {
    conversion->rows = conversion->loops.front();
    conversion->loops.erase(conversion->loops.begin());
  }
  has_free_loop_ = stages_.empty() &&
                   std::visit([](const auto& only) { return only.has_free_loop(); }, operation);
  stages_.push_back({destination, std::move(operation)});
  buffer_bytes_ = std::max(buffer_bytes_, scratch_bytes);
}

void Block::append_kernel_names(simd::KernelNames& names) const {
  for (const Stage& stage : stages_) {
    if (const auto* copy = std::get_if<StridedCopy>(&stage.operation)) {
      for (const CopyPass& pass : copy->get_passes()) names.push_back(pass.kernel_name);
    }
  }
}

bool Block::is_prefetching() const noexcept {
  const auto* copy = std::get_if<StridedCopy>(&stages_[0].operation);
  return copy != nullptr && copy->is_prefetching();
}

void Block::run(const Converter::Tensors& tensors, const TransferOffset& offset, const Axis& loop,
                int64_t prefetch_offset, std::byte* scratch) const noexcept {
  if (has_free_loop_) {
    return run_stages(tensors, offset, {loop.extent, loop.stride.source, loop.stride.destination},
                      prefetch_offset, scratch);
  }
  for (int64_t i = 0; i < loop.extent; ++i)
    run_stages(tensors, offset + loop.stride * i, {}, prefetch_offset, scratch);
}

void Block::run_stages(const Converter::Tensors& tensors, const TransferOffset& offset,
                       const Loop& outer_loop, int64_t prefetch_offset,
                       std::byte* scratch) const noexcept {
  const std::byte* source = tensors.input + offset.source;
  for (const auto& [buffer, operation] : stages_) {
    std::byte* const destination = buffer == Buffer::output ? tensors.output + offset.destination
                                   : buffer == Buffer::first_scratch ? scratch
                                                                     : scratch + buffer_bytes_;
    if (const auto* copy = std::get_if<StridedCopy>(&operation)) {
      copy->run(source, destination, outer_loop, prefetch_offset);
    } else if (const auto* conversion = std::get_if<Conversion>(&operation)) {
      const simd::Runs runs{source,           destination, conversion->count,
                            conversion->rows, outer_loop,  conversion->channel_block_stride};
      conversion->run(conversion->loops.size(), {runs, offset.*conversion->index}, tensors);
    }
    source = destination;
  }
}

}  // namespace tessera::transfer
