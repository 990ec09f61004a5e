// From the heads of one image to its boxes, keypoints and masks.
#pragma once

#include "tessera/detection/candidate_scan.h"
#include "tessera/detection/masks.h"

namespace tessera::detection {

class BoxDecoder {
 public:
  struct Options {
    CandidateScan::Options scan;
    float iou;
    bool is_class_agnostic;
    int64_t max_box_count;
    BoxUnits box_units;
    std::optional<ImageSize> input_size;
  };

  /// One image of each of boxdec's outputs, at any alignment.
  struct Output {
    std::byte* boxes;
    std::byte* keypoints;
    std::byte* instances;
  };

  BoxDecoder(const std::vector<TensorSpec>& tensors, Heads heads, Options options,
             const simd::HardwareConfig& hardware);
  BoxDecoder(const BoxDecoder&) = delete;
  BoxDecoder& operator=(const BoxDecoder&) = delete;

  const Heads& get_heads() const noexcept { return heads_; }
  size_t get_workspace_bytes() const noexcept;

  /// Returns the box count, and writes only that many rows. With no `mapping`, boxes stay unclipped
  /// in the input's pixels. Throws an Error if they are normalised and the input's size is unknown.
  int32_t decode_image(const HeadImage& image, const ImageMapping* mapping, const Output& output,
                       std::byte* workspace) const;

 private:
  /// The next candidates of the queue, and their boxes.
  struct Batch {
    std::array<Candidate, box_batch_size> candidates;
    std::array<CellIndex, box_batch_size> cells;
    /// Empty if a value of the box is not finite.
    std::array<Corners, box_batch_size> boxes;
  };

  /// `cell` is counted over all levels.
  CellIndex find_level(int64_t cell) const noexcept;
  /// Whether decoded boxes are in pixels, rather than in the other unit of the UnitRule.
  bool has_pixel_boxes(const HeadImage& image, const CandidateQueue& queue,
                       float* values) const noexcept;
  void write_keypoints(const Cell& cell, const float* values, const ImageMapping* mapping,
                       std::byte* keypoints) const noexcept;
  /// Boxes that lie wholly in the border suppress others, but are no result.
  int64_t get_max_border_box_count() const noexcept { return options_.max_box_count + 16; }
  int64_t get_nms_capacity() const noexcept {
    return options_.max_box_count + get_max_border_box_count();
  }
  int64_t get_coefficient_count() const noexcept {
    return heads_.levels[0].coefficients.channels.count;
  }

  Heads heads_;
  Options options_;
  HeadReader reader_;
  CandidateScan scan_;
  std::optional<MaskDecoder> masks_;
  simd::FloatMicrokernels microkernels_;
  /// Of each level.
  std::vector<int64_t> first_cells_;
  int64_t cell_count_ = 0;
};

}  // namespace tessera::detection
