// Converts the boxes of a layout into a Transfer's passes.
#include <algorithm>
#include <utility>

#include "tessera/transfer/blocking.h"
#include "tessera/transfer/transfer.h"

namespace tessera::transfer {
namespace {

size_t count_bytes(const TensorSpec& source, const TensorSpec& destination) {
  return source.requirements().bytes + destination.requirements().bytes;
}

/// The same bytes as a flat tensor.
TensorSpec as_bytes(const TensorSpec& spec) { return {{stored_bytes(spec)}, Type::uint8}; }

}  // namespace

bool keeps_order(const TensorSpec& destination, std::span<const int> source_axes) {
  std::vector<int> order;
  for (size_t axis = 0; axis < source_axes.size(); ++axis) {
    if (destination.shape[axis] > 1) order.push_back(source_axes[axis]);
  }
  return std::ranges::is_sorted(order);
}

class Transfer::Builder {
 public:
  Builder(Transfer& transfer, const TensorSpec& source, const TensorSpec& destination,
          const Options& options, const HardwareConfig& hardware)
      : transfer_(transfer),
        hardware_(hardware),
        options_(options),
        reads_tiles_(!source.layout.is_dense() || type_info(source.type).is_block_scaled()),
        tiled_(reads_tiles_ ? source : destination),
        dense_(reads_tiles_ ? destination : source),
        chain_(plan_conversion_chain(source, destination, options.source_axes, options.encoding,
                                     hardware)) {
    chain_.source.has_padding = reads_tiles_;
    chain_.destination.has_padding = !reads_tiles_;
    chain_.source_is_scratch = options.row_axes.has_value();
    chain_.prefetch_enabled =
        !chain_.source_is_scratch &&
        hardware.find_cache_level(count_bytes(source, destination)) > simd::CacheLevel::l2;
    transfer.converts_ = !chain_.is_copy();
    dense_axes_.fill(-1);
    for (size_t axis = 0; axis < destination.shape.rank(); ++axis) {
      const int from_axis = options.source_axes[axis];
      if (!reads_tiles_) dense_axes_[axis] = from_axis;
      if (reads_tiles_ && from_axis >= 0) dense_axes_[from_axis] = static_cast<int>(axis);
    }
  }

  void build() {
    std::vector<Box> boxes = plan_tiles(tiled_).boxes;
    const auto is_padded = [](const Box& box) {
      return box.padding > 0 || box.content == Box::Content::padding;
    };
    if (!reads_tiles_ && std::ranges::any_of(boxes, is_padded)) encode_padding();
    if (reads_tiles_) add_partial_blocks(boxes);
    for (Box& box : boxes) {
      if (reads_tiles_ && box.content != Box::Content::values) continue;
      if (std::optional<Box> padding = split_padding(box); padding && !reads_tiles_) {
        add_padding(*padding);
      }
      if (box.content != Box::Content::values) {
        add_padding(box);
      } else if (options_.row_axes) {
        add_rows(box);
      } else {
        add_passes(box, chain_, transfer_.passes_);
      }
    }
  }

 private:
  /// Takes out of `boxes` each partly filled block of channels that a kernel can gather along with
  /// the whole blocks before it.
  void add_partial_blocks(std::vector<Box>& boxes) {
    for (int64_t i = 0; i < std::ssize(boxes); ++i) {
      for (int64_t k = i + 1; k < std::ssize(boxes); ++k) {
        const std::optional<Box> merged = merge_partial_block(boxes[i], boxes[k]);
        if (!merged || !try_add_gathered(*merged, boxes[k].padding)) continue;
        boxes.erase(boxes.begin() + k);
        boxes.erase(boxes.begin() + i--);
        break;
      }
    }
  }

  bool try_add_gathered(const Box& box, int64_t tail_padding) {
    ConversionChain chain = chain_;
    std::vector<Blocking> blockings = split_box(box, chain, tail_padding);
    const auto is_gathered = [&](const Blocking& blocking) {
      return gathers_all_channels({blocking.inner, chain, tail_padding},
                                  tiled_.shape[box.digits.back().axis], hardware_);
    };
    if (!std::ranges::all_of(blockings, is_gathered)) return false;
    add_blocks(std::move(blockings), chain, tail_padding, false, transfer_.passes_);
    return true;
  }

  void encode_padding() {
    pads_ = encode_constant(options_.pad_value, tiled_, options_.encoding, hardware_);
    chain_.pad = pads_[0];
    if (std::ranges::count(pads_, pads_[0]) == std::ssize(pads_)) pads_.clear();
  }

  bool is_row_axis(size_t axis) const {
    return options_.row_axes && dense_axes_[axis] >= 0 &&
           std::ranges::count(*options_.row_axes, dense_axes_[axis]) > 0;
  }

  /// A little padding is written with the values, so that the output is written once, in order.
  /// This takes away the rest.
  std::optional<Box> split_padding(Box& box) const {
    const Box::Digit last = box.digits.back();
    const TypeInfo& type = type_info(tiled_.type);
    int64_t kept = box.padding % 32;
    if (reads_tiles_ && type.is_whole_bytes()) kept = 0;
    if (!pads_.empty() && last.axis != tiled_.quantization.axis) kept = 0;
    if (box.content == Box::Content::values && is_row_axis(last.axis)) {
      if (type.is_block_scaled() && last.extent > 1) {
        throw_error("layout ", tiled_.layout, " would make the blocks of ", tiled_.type,
                    " span rows of the picture; write float32, and follow with quanttess");
      }
      if (last.extent > 1) kept = 0;
    }
    if (kept == box.padding) return {};
    Box padding = box;
    padding.content = Box::Content::padding;
    padding.origin[last.axis] += last.extent + kept;
    padding.offset += (last.extent + kept) * last.stride;
    padding.digits.back().extent = box.padding - kept;
    padding.padding = 0;
    box.padding = kept;
    return padding;
  }

  void add_padding(const Box& box) {
    ConversionChain chain = chain_;
    chain.before.clear();
    chain.is_fill = true;
    chain.source_is_scratch = chain.prefetch_enabled = false;
    if (box.content == Box::Content::zero_bytes) {
      chain.destination.element_size = 1;
      chain.pad = {};
    } else if (!pads_.empty()) {
      chain.is_fill = false;
      extend_pad_table(box);
    }
    chain.source = {.element_size = chain.after.empty() ? chain.destination.element_size
                                                        : chain.after[0]->get_source_size()};
    add_passes(box, chain, transfer_.passes_);
  }

  /// Padding channels are padded as the first channel is.
  void extend_pad_table(const Box& box) {
    const size_t axis = tiled_.quantization.axis;
    const int64_t size = chain_.destination.element_size;
    int64_t last = box.origin[axis];
    for (const Box::Digit& digit : box.digits) {
      if (digit.axis == axis) last += (digit.extent - 1) * digit.step;
    }
    std::vector<std::byte>& table = transfer_.pad_table_;
    for (int64_t channel = std::ssize(table) / size; channel <= last; ++channel) {
      const ElementBytes& pad = pads_[channel < std::ssize(pads_) ? channel : 0];
      table.insert(table.end(), pad.begin(), pad.begin() + size);
    }
  }

  /// The stride in both tensors of `step` along a tiled axis that is `stride` in the tiled one.
  TransferOffset get_stride(const Box& box, size_t axis, int64_t step, int64_t stride) const {
    // See ElementFormat::is_narrow.
    const auto address = [](const TensorSpec& spec, int64_t offset) {
      return type_info(spec.type).bits < 8 ? 0 : offset;
    };
    const int64_t size = (reads_tiles_ ? chain_.source : chain_.destination).element_size;
    const int64_t index = tiled_.layout.is_mla() ? stride : stride / size;
    if (box.content != Box::Content::values) {
      const bool indexes_pad = !pads_.empty() && box.content == Box::Content::padding &&
                               axis == tiled_.quantization.axis;
      return {indexes_pad ? step * size : 0, address(tiled_, stride), index, index};
    }
    int64_t dense_stride = 0;
    int64_t dense_index = 0;
    if (const int dense_axis = dense_axes_[axis]; dense_axis >= 0) {
      dense_index = step * count_inner_elements(dense_.shape, dense_axis);
      dense_stride = address(dense_, step * dense_.byte_strides().bytes[dense_axis]);
    }
    if (reads_tiles_) return {address(tiled_, stride), dense_stride, index, dense_index};
    return {dense_stride, address(tiled_, stride), dense_index, index};
  }

  /// Also sets the byte stride of `chain` to the box's.
  std::vector<Blocking> split_box(const Box& box, ConversionChain& chain,
                                  int64_t tail_padding) const {
    TransferOffset start = get_stride(box, 0, 0, box.offset);
    if (box.content == Box::Content::values && !reads_tiles_) {
      start.source += dense_.byte_strides().offset;
    }
    for (size_t axis = 0; axis < tiled_.shape.rank(); ++axis) {
      start = start + get_stride(box, axis, box.origin[axis], 0);
    }
    std::vector<Axis> axes;
    axes.reserve(box.digits.size());
    for (const Box::Digit& digit : box.digits) {
      axes.push_back({digit.extent, get_stride(box, digit.axis, digit.step, digit.stride)});
    }
    axes.back().padding = box.padding;
    (reads_tiles_ ? chain.source : chain.destination).byte_stride = box.byte_stride;
    return split_into_blocks(start, std::move(axes), chain, tail_padding, hardware_);
  }

  void add_passes(const Box& box, ConversionChain chain, std::vector<Pass>& passes) {
    std::vector<Blocking> blockings = split_box(box, chain, 0);
    add_blocks(std::move(blockings), chain, 0,
               box.content != Box::Content::values && !chain.is_fill, passes);
    check_shared_bytes(box);
  }

  void add_blocks(std::vector<Blocking> blockings, const ConversionChain& chain,
                  int64_t tail_padding, bool reads_pad_table, std::vector<Pass>& passes) {
    for (Blocking& blocking : blockings) {
      int64_t blocks = 1;
      for (const Axis& axis : blocking.outer) blocks *= axis.extent;
      const BlockProblem problem(std::move(blocking.inner), chain, tail_padding);
      const BlockKernel& kernel = simd::select_kernel(get_block_kernels(), problem, hardware_);
      passes.push_back({kernel.create_kernel(problem, hardware_), blocking.start,
                        std::move(blocking.outer), blocks, reads_pad_table});
      transfer_.kernel_names_.push_back(kernel.name);
      passes.back().block.append_kernel_names(transfer_.kernel_names_);
      transfer_.scratch_bytes_ =
          std::max(transfer_.scratch_bytes_, passes.back().block.get_scratch_bytes());
    }
  }

  /// 4-bit runs share no byte if the innermost ones start and end on whole bytes.
  void check_shared_bytes(const Box& box) {
    if (reads_tiles_ || type_info(tiled_.type).bits != 4) return;
    int64_t odd = box.offset | (box.digits.back().extent + box.padding);
    for (const Box::Digit& digit : std::span(box.digits).first(box.digits.size() - 1)) {
      odd |= digit.stride;
    }
    if (odd % 2 != 0) transfer_.is_divisible_ = false;
  }

  /// Takes the row axes' digits out of the nest, for run_rows() to iterate over.
  void add_rows(Box box) {
    RowBox& rows = transfer_.row_boxes_.emplace_back();
    for (size_t i = 0; i < 2; ++i) {
      const int dense_axis = (*options_.row_axes)[i];
      const size_t axis = std::ranges::find(dense_axes_, dense_axis) - dense_axes_.begin();
      if (axis < box.origin.size()) rows.spans[i].origin = box.origin[axis];
      for (Box::Digit& digit : box.digits) {
        if (digit.axis != axis || digit.extent == 1) continue;
        const Axis loop{std::exchange(digit.extent, 1),
                        get_stride(box, axis, digit.step, digit.stride)};
        rows.spans[i].digits.emplace_back(digit.step, loop);
      }
    }
    add_passes(box, chain_, rows.passes);
  }

  Transfer& transfer_;
  const HardwareConfig& hardware_;
  const Options& options_;
  bool reads_tiles_;
  const TensorSpec& tiled_;
  const TensorSpec& dense_;
  ConversionChain chain_;
  /// The axis of dense_ that each axis of tiled_ is, or -1.
  std::array<int, Shape::max_dimensions> dense_axes_{};
  /// Each channel's padding, if they differ.
  std::vector<ElementBytes> pads_;
};

Transfer::Transfer(const TensorSpec& source, const TensorSpec& destination, const Options& options,
                   const HardwareConfig& hardware) {
  const DefaultFloatEnvironment environment;
  if (!source.layout.is_dense() && !destination.layout.is_dense()) {
    throw_error(source, " is already tiled; untile it with detessdequant first");
  }
  const bool reads_blocks = type_info(source.type).is_block_scaled();
  if (reads_blocks && source.type == destination.type && source.layout.is_dense() &&
      destination.layout.is_dense() && keeps_order(destination, options.source_axes)) {
    Builder(*this, as_bytes(source), as_bytes(destination), {.source_axes = {0}}, hardware).build();
    return;
  }
  if (reads_blocks &&
      (!destination.layout.is_dense() || !type_info(destination.type).is_whole_bytes())) {
    throw_error(source, " shares scales along its stored order, so it cannot become ", destination,
                "; convert it to float32 with detessdequant first");
  }
  Builder(*this, source, destination, options, hardware).build();
  if (passes_.size() > 1)
    slices_ = ceil_div(count_bytes(source, destination), hardware.l2_block_bytes);
}

}  // namespace tessera::transfer
