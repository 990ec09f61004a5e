// Reads the Fields of a model's heads.
#pragma once

#include "tessera/detection/heads.h"
#include "tessera/tensor/limits.h"

namespace tessera::detection {

/// One image of the heads' tensors.
struct HeadImage {
  std::array<const std::byte*, limits::tensors_per_buffer> tensors;
  int64_t index;
};

struct CellIndex {
  size_t level;
  /// Within the level.
  int64_t index;
};

/// Each step of decoding runs for this many boxes, so that their cache misses and their dependency
/// chains overlap.
inline constexpr int64_t box_batch_size = 16;

/// Callers must hold a DefaultFloatEnvironment.
class HeadReader {
 public:
  /// Throws an Error if a tensor that `heads` reads has no real values.
  HeadReader(const std::vector<TensorSpec>& tensors, const Heads& heads,
             const simd::HardwareConfig& hardware);

  const TensorSpec& get_spec(const Field& field) const noexcept { return specs_[field.tensor]; }
  const transfer::MatrixReader& get_matrix(const Field& field) const noexcept {
    return *matrices_[field.tensor];
  }
  /// The matrix row of the field's first cell.
  int64_t get_first_row(const HeadImage& image, const Field& field) const noexcept {
    return image.index * cell_counts_[field.tensor] + field.first_cell;
  }
  /// `values` needs simd::vector_slack.
  void read_cell(const HeadImage& image, const Field& field, int64_t cell,
                 float* values) const noexcept {
    get_matrix(field).read_row(image.tensors[field.tensor], get_first_row(image, field) + cell,
                               field.channels, values);
  }
  /// Sets `sides` to the four values of each cell's box, or to the mean of each side's bins. There
  /// are at most box_batch_size cells. `buffer` has get_buffer_size().
  void read_boxes(const HeadImage& image, std::span<const CellIndex> cells,
                  std::array<float, 4>* sides, float* buffer) const noexcept;
  /// The field's first channel.
  float read_value(const HeadImage& image, const Field& field, int64_t cell) const noexcept {
    std::array<float, 1 + simd::vector_slack> values;
    read_cell(image, field.slice(0, 1), cell, values.data());
    return values[0];
  }
  /// The floats that read_cell() needs for any field.
  int64_t get_buffer_size() const noexcept { return max_channel_count_ + simd::vector_slack; }

 private:
  /// In bytes. The elements of each side are contiguous.
  struct BoxLocation {
    int32_t offset;
    int32_t side_stride;
  };

  /// The boxes of one level.
  struct BoxSource {
    Field field;
    int64_t cell_count;
    /// Whether compute_mean_code_bins() decodes them, with these two parameters.
    bool has_bin_codes;
    uint8_t sign_mask;
    float scale;
    /// For each cell of each image. Empty unless they are bin codes or float32, and read in place.
    std::vector<BoxLocation> locations = {};
  };

  BoxSource make_box_source(const Level& level, int64_t image_count) const;

  simd::FloatMicrokernels microkernels_;
  std::vector<TensorSpec> specs_;
  std::vector<std::optional<transfer::MatrixReader>> matrices_;
  /// In each image.
  std::vector<int64_t> cell_counts_;
  std::vector<BoxSource> box_sources_;
  int64_t max_channel_count_ = 4;
};

/// Throws an Error if a side is outside the limits.
void validate_input_size(const std::optional<ImageSize>& size);
/// Throws an Error that says how to give `spec` a scale, if it needs one.
void check_real_values(const TensorSpec& spec);
/// How far outside 0..1 rounding may put a probability that `spec` stores.
float get_probability_tolerance(const TensorSpec& spec);

}  // namespace tessera::detection
