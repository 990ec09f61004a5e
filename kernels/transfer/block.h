// The code that transfers one cache-sized block of a tensor.
#pragma once

#include <variant>

#include "tessera/transfer/conversion_chain.h"

namespace tessera::transfer {

/// A position in both tensors, or a stride through them. An index counts elements in a tensor's own
/// order, as if it had no strides.
struct TransferOffset {
  int64_t source = 0;
  int64_t destination = 0;
  int64_t source_index = 0;
  int64_t destination_index = 0;

  TransferOffset operator+(const TransferOffset& other) const noexcept {
    return {source + other.source, destination + other.destination,
            source_index + other.source_index, destination_index + other.destination_index};
  }
  TransferOffset operator*(int64_t times) const noexcept {
    return {source * times, destination * times, source_index * times, destination_index * times};
  }
  bool operator==(const TransferOffset&) const = default;
};

struct Axis {
  int64_t extent;
  TransferOffset stride;
  /// Stored elements that follow each run, on the tiled side.
  int64_t padding = 0;

  bool is_contiguous_with(const Axis& inner) const noexcept {
    return padding + inner.padding == 0 && stride == inner.stride * inner.extent;
  }
};

/// The indices of `axes`, innermost first in the tensor that `index` counts.
std::vector<size_t> sort_innermost_first(std::span<const Axis> axes,
                                         int64_t TransferOffset::* index);

/// A Converter, and the loops around its runs.
struct Conversion {
  struct IndexedLoop : Loop {
    int64_t index = 0;

    bool is_contiguous_with(const IndexedLoop& inner) const noexcept {
      return Loop::is_contiguous_with(inner) && index == inner.index * inner.extent;
    }
  };

  std::shared_ptr<const Converter> converter;
  /// The index that the Converter counts in.
  int64_t TransferOffset::* index;
  /// The elements of a run. 0 if the destination has byte planes.
  int64_t count;
  /// Innermost first.
  std::vector<IndexedLoop> loops;
  int64_t source_byte_stride;
  /// Set if a run is gathered from channel blocks.
  std::optional<int64_t> channel_block_stride = {};
  /// The microkernel's own row loop, which Block::add_stage() takes from `loops`.
  Loop rows = {};

  /// 0 if the Converter cannot access the runs in place.
  int64_t get_run_length() const noexcept {
    return source_byte_stride == 1 || channel_block_stride ? count : 0;
  }
  bool has_free_loop() const noexcept { return loops.empty() && !converter->uses_index(); }
  void run(size_t depth, const Converter::Run& run,
           const Converter::Tensors& tensors) const noexcept;
};

/// A sequence of stages, which alternate between two scratch buffers on the way to the output.
class Block {
 public:
  enum class Buffer : uint8_t { input, output, first_scratch, second_scratch };
  using Operation = std::variant<StridedCopy, Conversion>;

  Block() = default;
  /// One stage, from the input straight to the output.
  explicit Block(Conversion conversion) { add_stage(Buffer::output, 0, std::move(conversion)); }
  /// The stage reads what the previous one wrote. `scratch_bytes` is the size of `destination`.
  void add_stage(Buffer destination, size_t scratch_bytes, Operation operation);

  void append_kernel_names(simd::KernelNames& names) const;
  size_t get_scratch_bytes() const noexcept { return 2 * buffer_bytes_; }
  bool is_prefetching() const noexcept;
  /// Runs one block at each iteration of `loop`. The input of the next block follows each at
  /// `prefetch_offset`.
  void run(const Converter::Tensors& tensors, const TransferOffset& offset, const Axis& loop,
           int64_t prefetch_offset, std::byte* scratch) const noexcept;

 private:
  struct Stage {
    Buffer destination;
    Operation operation;
  };

  void run_stages(const Converter::Tensors& tensors, const TransferOffset& offset,
                  const Loop& outer_loop, int64_t prefetch_offset,
                  std::byte* scratch) const noexcept;

  std::vector<Stage> stages_;
  size_t buffer_bytes_ = 0;
  /// Whether it is one microkernel with an unused loop, which can run many blocks in one call.
  bool has_free_loop_ = false;
};

}  // namespace tessera::transfer
