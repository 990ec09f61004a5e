#include "tessera/transfer/transfer.h"

#include <algorithm>
#include <utility>

namespace tessera::transfer {

void Transfer::Pass::run(const Converter::Tensors& tensors, const TransferOffset& origin,
                         std::byte* scratch, int64_t first, int64_t last) const noexcept {
  TransferOffset offset = origin + start;
  if (outer.empty()) return block.run(tensors, offset, {1, {}}, 0, scratch);
  // Enough for every term of a layout.
  std::array<int64_t, 2 * Shape::max_dimensions> iterations;
  int64_t remainder = first;
  for (size_t i = 0; i < outer.size(); ++i) {
    iterations[i] = remainder % outer[i].extent;
    remainder /= outer[i].extent;
    offset = offset + outer[i].stride * iterations[i];
  }
  for (int64_t remaining = last - first; remaining > 0;) {
    // The last block of a row prefetches at another offset, so it runs alone.
    const int64_t count =
        std::clamp<int64_t>(outer[0].extent - iterations[0] - block.is_prefetching(), 1, remaining);
    TransferOffset next = offset + outer[0].stride * count;
    iterations[0] += count;
    for (size_t i = 0; i + 1 < outer.size() && iterations[i] == outer[i].extent; ++i) {
      next = next + outer[i].stride * -std::exchange(iterations[i], 0) + outer[i + 1].stride;
      ++iterations[i + 1];
    }
    const int64_t prefetch_offset =
        count > 1 ? outer[0].stride.source : next.source - offset.source;
    block.run(tensors, offset, {count, outer[0].stride}, prefetch_offset, scratch);
    offset = next;
    remaining -= count;
  }
}

void Transfer::run(const std::byte* source, std::byte* destination, std::byte* scratch,
                   Part part) const noexcept {
  std::optional<DefaultFloatEnvironment> environment;
  if (converts_ && !passes_.empty()) environment.emplace();
  const int64_t slices = ceil_div(slices_, part.count);
  for (int64_t i = 0; i < slices; ++i) {
    const Part slice{static_cast<int>(part.index * slices + i),
                     static_cast<int>(part.count * slices)};
    for (const Pass& pass : passes_) {
      const int64_t first = slice.begin(pass.blocks);
      const int64_t last = slice.end(pass.blocks);
      if (first == last) continue;
      pass.run({pass.reads_pad_table ? pad_table_.data() : source, destination}, {}, scratch, first,
               last);
    }
  }
}

Axis Transfer::RowSpan::find(int64_t index, TransferOffset& offset) const noexcept {
  int64_t remainder = index - origin;
  if (remainder < 0) return {0, {}};
  for (const auto& [step, loop] : digits) {
    const int64_t iteration = step == 1 ? remainder : remainder / step;
    if (iteration >= loop.extent) return {0, {}};
    offset = offset + loop.stride * iteration;
    if (step == 1) return {loop.extent - iteration, loop.stride};
    remainder -= iteration * step;
  }
  return {remainder == 0 ? 1 : 0, {}};
}

void Transfer::run_rows(const std::byte* source, std::byte* destination, std::byte* scratch,
                        const Rows& rows) const noexcept {
  for (const auto& [passes, spans] : row_boxes_) {
    TransferOffset image;
    if (spans[0].find(rows.image, image).extent == 0) continue;
    for (int64_t done = 0; done < rows.count;) {
      TransferOffset offset = image;
      offset.source += done * rows.pitch;
      Axis loop = spans[1].find(rows.first + done, offset);
      loop.extent = std::min(loop.extent, rows.count - done);
      loop.stride.source = rows.pitch;
      done += std::max<int64_t>(loop.extent, 1);
      if (loop.extent == 0) continue;
      for (const Pass& pass : passes) {
        if (pass.outer.empty()) {
          pass.block.run({source, destination}, pass.start + offset, loop, 0, scratch);
          continue;
        }
        for (int64_t row = 0; row < loop.extent; ++row) {
          pass.run({source, destination}, offset + loop.stride * row, scratch, 0, pass.blocks);
        }
      }
    }
  }
}

}  // namespace tessera::transfer
