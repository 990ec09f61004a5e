// Finds the cells whose score is above the threshold, by comparing stored codes.
#pragma once

#include "tessera/detection/candidate_queue.h"
#include "tessera/detection/head_reader.h"

namespace tessera::detection {

class CandidateScan {
 public:
  struct Options {
    float threshold;
    ScoreKind score_kind;
    /// Ascending. Empty for all.
    std::vector<int32_t> classes;
  };

  /// Keeps references to `heads` and `reader`. Throws an Error if no score can pass the threshold.
  CandidateScan(const Heads& heads, const HeadReader& reader, Options options,
                const simd::HardwareConfig& hardware);

  int64_t get_max_candidate_count() const noexcept { return max_candidate_count_; }
  size_t get_workspace_bytes() const noexcept;

  /// Whether the scores of `image` are logits. For scores=auto, a quarter of a sample of them must
  /// lie outside 0..1, so that a few invalid values cannot decide it. Throws an Error if they
  /// look like coordinates.
  bool has_logits(const HeadImage& image) const;
  void find_candidates(const HeadImage& image, bool has_logits, Arena arena,
                       CandidateQueue& queue) const noexcept;

 private:
  class LevelScan;

  /// Divides numbers below 2^31 by a multiplication (Granlund and Montgomery, 1994).
  struct Divisor {
    explicit Divisor(int64_t divisor) noexcept
        : value(divisor),
          shift(31 + std::bit_width(value - 1)),
          multiplier((uint64_t{1} << shift) / value + 1) {}

    uint32_t divide(uint32_t dividend) const noexcept {
      return uint64_t{dividend} * multiplier >> shift;
    }

    uint32_t value;
    uint32_t shift;
    uint32_t multiplier;
  };

  /// What the elements of a matrix block are.
  struct BlockOrigin {
    int32_t first_cell;
    int32_t first_channel;
    /// Where its lines are scanned as one: the elements from each to the next. Otherwise their
    /// length.
    Divisor period;
    bool is_planar;
  };

  /// A region is one block, or several adjacent ones of one length.
  struct RegionBlocks {
    uint32_t first_block;
    Divisor block_length;
  };

  /// One level of one image.
  struct RegionList {
    void add_block(const simd::ScanRegion& region, const BlockOrigin& origin);

    int64_t element_bytes = 0;
    std::vector<simd::ScanRegion> regions;
    std::vector<RegionBlocks> blocks;
    std::vector<BlockOrigin> origins;
  };

  /// The field that a level's scan compares, and the least value that may pass there.
  struct Filter {
    Field field;
    /// For probabilities, and for logits. A code is unset if none is as large as the value.
    std::array<float, 2> min_values;
    std::array<std::optional<float>, 2> min_codes;
    simd::CodeMicrokernels code_microkernels;
    float max_probability;
    /// For each image. A list is empty if the field must be dequantised.
    std::vector<RegionList> region_lists = {};
  };

  /// `first_row` and `first_column` are those of cell 0 and class 0.
  static std::pair<simd::ScanRegion, BlockOrigin> make_region(
      const transfer::MatrixReader::Block& block, int64_t first_row, int64_t first_column) noexcept;
  Filter make_filter(const Level& level, const simd::HardwareConfig& hardware) const;
  void check_quantization(const TensorSpec& scores) const;

  const Heads& heads_;
  const HeadReader& reader_;
  Options options_;
  simd::CodeMicrokernels float_code_microkernels_;
  simd::FloatMicrokernels microkernels_;
  std::vector<Filter> filters_;
  int64_t max_cell_count_ = 0;
  int64_t max_candidate_count_ = 0;
};

}  // namespace tessera::detection
