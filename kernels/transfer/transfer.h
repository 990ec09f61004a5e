// The one mechanism that moves a tensor's elements from one layout and type to another.
#pragma once

#include "tessera/tensor/part.h"
#include "tessera/transfer/block.h"

namespace tessera::transfer {

/// One of the two tensors must be dense. The other's boxes become loop nests over both, and each
/// nest is split into blocks that stay in cache.
class Transfer {
 public:
  struct Options {
    /// The axis of the input that each axis of the output is, or -1 for a new axis of 1.
    std::vector<int> source_axes;
    Encoding encoding = {};
    double pad_value = 0;
    /// For run_rows(): the input's two axes that the caller iterates over. Their strides should be
    /// 0, and the 64 bytes after the input must be readable.
    std::optional<std::array<int, 2>> row_axes = {};
  };

  /// Both specs' requirements() must have succeeded.
  Transfer(const TensorSpec& source, const TensorSpec& destination, const Options& options,
           const HardwareConfig& hardware);

  /// The selected kernels, with repetitions.
  const simd::KernelNames& get_kernel_names() const noexcept { return kernel_names_; }

  size_t get_scratch_bytes() const noexcept { return scratch_bytes_; }
  /// False where two parts could share a byte.
  bool is_divisible() const noexcept { return is_divisible_; }

  /// With row_axes, this writes only the layout's padding.
  void run(const std::byte* source, std::byte* destination, std::byte* scratch,
           Part part) const noexcept;
  struct Rows {
    int64_t image;
    int64_t first;
    int64_t count;
    /// The bytes from each row of the input to the next.
    int64_t pitch;
  };
  /// The caller provides the DefaultFloatEnvironment.
  void run_rows(const std::byte* source, std::byte* destination, std::byte* scratch,
                const Rows& rows) const noexcept;

 private:
  class Builder;

  /// One kind of block, and everywhere that it occurs.
  struct Pass {
    Block block;
    TransferOffset start;
    /// Innermost first.
    std::vector<Axis> outer;
    int64_t blocks;
    /// It reads pad_table_ rather than the input.
    bool reads_pad_table;

    void run(const Converter::Tensors& tensors, const TransferOffset& origin, std::byte* scratch,
             int64_t first, int64_t last) const noexcept;
  };

  /// The indices of one row axis that a box has.
  struct RowSpan {
    int64_t origin = 0;
    /// Each digit's step along the axis, and its loop. Outermost first.
    std::vector<std::pair<int64_t, Axis>> digits;

    /// Advances `offset` to `index`, and gives how many indices the box has from there on at a
    /// constant stride: none if it lacks that one.
    Axis find(int64_t index, TransferOffset& offset) const noexcept;
  };

  struct RowBox {
    std::vector<Pass> passes;
    std::array<RowSpan, 2> spans;
  };

  simd::KernelNames kernel_names_;
  std::vector<Pass> passes_;
  std::vector<RowBox> row_boxes_;
  /// The padding of each channel, where it differs between them.
  std::vector<std::byte> pad_table_;
  /// Passes alternate, a slice each, so that an edge is written while its neighbours are in cache.
  int64_t slices_ = 1;
  size_t scratch_bytes_ = 0;
  bool is_divisible_ = true;
  bool converts_ = false;
};

/// Whether the axes longer than 1 are in the same order in `destination` as in the input.
bool keeps_order(const TensorSpec& destination, std::span<const int> source_axes);

}  // namespace tessera::transfer
