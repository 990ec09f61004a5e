#pragma once

#include "tessera/simd/copy/microkernels.h"
#include "tessera/simd/kernel_table.h"

namespace tessera::transfer {

using simd::HardwareConfig;
using simd::Loop;

/// The bytes of one element.
using ElementBytes = std::array<std::byte, 8>;

struct LoopNest {
  /// In any order, with strides in bytes.
  std::vector<Loop> loops;
  /// The bytes of an element: their count, and the strides from one of them to the next.
  Loop element{1, 1, 1};
  /// How many times to write `pad` after each run of the last loop.
  int64_t padding = 0;
  ElementBytes pad{};
  /// Whether the 64 bytes that follow the source may be read.
  bool source_is_scratch = false;
  /// Whether the source may be outside the L2 cache.
  bool prefetch_enabled = false;
};

/// One microkernel, and the loops around it.
struct CopyPass {
  simd::CopyMicrokernel microkernel = nullptr;
  simd::CopyParams params = {};
  Loop rows = {};
  /// Outermost first.
  std::vector<Loop> outer = {};
  /// An estimate of its loads, stores and permutes.
  double cost = 0;
  std::string_view kernel_name = {};
  int64_t source_offset = 0;
  int64_t destination_offset = 0;
  /// If not empty, it replaces the source.
  std::vector<std::byte> constant = {};

  void run(size_t level, const std::byte* source, std::byte* destination,
           int64_t prefetch_offset) const noexcept {
    if (level == outer.size())
      return microkernel(params, rows, source, destination, prefetch_offset);
    const Loop& loop = outer[level];
    for (int64_t i = 0; i < loop.extent; ++i) {
      run(level + 1, source + i * loop.source, destination + i * loop.destination, prefetch_offset);
    }
  }
};

/// Copies the elements of a loop nest with the best kernel for its strides. The kernel chooses the
/// order of the accesses, so the nest should be small enough to stay in cache.
class StridedCopy {
 public:
  StridedCopy(const LoopNest& nest, const HardwareConfig& hardware);
  /// Writes `nest.pad` to every element, and reads no source.
  static StridedCopy make_fill(const LoopNest& nest, const HardwareConfig& hardware);

  std::span<const CopyPass> get_passes() const noexcept { return passes_; }
  double estimate_cost() const noexcept;
  bool is_prefetching() const noexcept { return !passes_[0].params.transposition.lines.empty(); }
  /// Whether run() is one call of a microkernel, whose unused row loop takes `outer_loop`.
  bool has_free_loop() const noexcept {
    return passes_.size() == 1 && passes_[0].rows.extent == 1 && passes_[0].constant.empty();
  }

  /// Copies the nest at each iteration of `outer_loop`. A later call will read the source at
  /// `prefetch_offset`.
  void run(const std::byte* source, std::byte* destination, const Loop& outer_loop,
           int64_t prefetch_offset = 0) const noexcept {
    if (const CopyPass& pass = passes_[0]; has_free_loop()) {
      return pass.microkernel(pass.params, outer_loop, source + pass.source_offset,
                              destination + pass.destination_offset, prefetch_offset);
    }
    for (int64_t i = 0; i < outer_loop.extent; ++i) {
      for (const CopyPass& pass : passes_) {
        const std::byte* input =
            pass.constant.empty() ? source + i * outer_loop.source : pass.constant.data();
        pass.run(0, input + pass.source_offset,
                 destination + i * outer_loop.destination + pass.destination_offset,
                 prefetch_offset);
      }
    }
  }

 private:
  StridedCopy() = default;
  void add_fill(const LoopNest& nest, int64_t offset, const HardwareConfig& hardware);

  std::vector<CopyPass> passes_;
};

}  // namespace tessera::transfer
